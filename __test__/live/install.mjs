// The two installs mostly wait for downloads, so each gets a thread.
import { isMainThread, Worker } from 'node:worker_threads'
import { modelFile, serverProgram } from './llama.mjs'

if (isMainThread) {
  new Worker(new URL(import.meta.url))
  serverProgram()
} else {
  modelFile()
}
