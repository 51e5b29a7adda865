// A progress bar on a terminal, and an occasional line in a log.
const WIDTH = 30

/**
 * @param {number} total
 * @returns {(done: number) => void}
 */
export function progressBar(total) {
  const { isTTY } = process.stderr
  const start = performance.now()
  let drawn = start
  return (done) => {
    const now = performance.now()
    if (done < total && now - drawn < (isTTY ? 100 : 10_000)) return
    drawn = now
    const bar = '#'.repeat(Math.floor((WIDTH * done) / total)).padEnd(WIDTH, '-')
    const secondsLeft = Math.ceil(((now - start) / 1000) * (total / done - 1))
    const text = `[${bar}] ${done}/${total}, ${secondsLeft} s left`
    process.stderr.write(isTTY ? `\r${text}\x1b[K${done === total ? '\n' : ''}` : `${text}\n`)
  }
}
