// The child's side of startProcess.
const loaded = import(process.argv[2])

process.on('message', async (/** @type {{ name: string, args: unknown[] }} */ { name, args }) => {
  try {
    process.send?.({ value: await (await loaded)[name](...args) })
  } catch (error) {
    process.send?.({ error: error instanceof Error ? error.stack : String(error) })
  }
})
process.on('disconnect', () => process.exit())
