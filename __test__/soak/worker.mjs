// A worker thread that is ended in the middle of its calls.
import { parentPort, workerData } from 'node:worker_threads'
import { Traffic } from './traffic.mjs'

const { settings, name, ending, lifetime } = workerData
const traffic = new Traffic(settings, name, (problem) => parentPort.postMessage({ problem }))
setTimeout(() => {
  if (ending === 'exit') process.exit()
  if (ending === 'throw') throw new Error('planned')
  parentPort.postMessage({ terminate: true })
}, lifetime)
await traffic.run(settings.rate / 2, lifetime + 60_000)
