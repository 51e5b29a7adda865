// Posts a question, and shows the answer as it is written.
const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector))
const [log, form, send, stop] = ['main', 'form', '#send', '#stop'].map(find)
const input = /** @type {HTMLInputElement} */ (find('input'))

/** @type {Record<string, string>} */
const NOTES = { cache: 'An earlier answer, from the cache.', fallback: 'No provider could answer.' }

/**
 * EventSource cannot POST, and would ask again after a cut, so the events are read by hand.
 * @param {Response} response
 */
async function* piecesOf({ body }) {
  const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader()
  let rest = ''
  for (let read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split('\n\n')
    rest = events.pop() ?? ''
    for (const data of events.map((event) => event.slice('data: '.length))) {
      if (data === '[DONE]') return
      const { choices, error } = JSON.parse(data)
      if (error) throw new Error(error.message)
      yield choices[0]?.delta?.content ?? ''
    }
  }
  throw new Error('The answer was cut off.')
}

/** @param {HTMLElement} parent @param {string | Node} part Text stays text, whatever the model writes. */
function show(parent, part) {
  parent.append(part)
  log.scrollTop = log.scrollHeight
}

/** @param {string} tag @param {string} className @param {string} textContent */
const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent })

/**
 * @param {string} message @param {HTMLElement} answer @param {AbortSignal} signal
 * @returns {Promise<string | undefined>} A note to put under the answer.
 */
async function ask(message, answer, signal) {
  const headers = { 'content-type': 'application/json' }
  try {
    const response = await fetch('chat/stream', { method: 'POST', headers, body: JSON.stringify({ message }), signal })
    if (!response.ok) return (await response.json()).error.message
    for await (const piece of piecesOf(response)) show(answer, piece)
    return NOTES[response.headers.get('x-answer-source') ?? '']
  } catch (error) {
    if (signal.aborted) return 'Stopped.'
    return error instanceof TypeError ? 'The shop cannot be reached.' : /** @type {Error} */ (error).message
  }
}

/** @param {boolean} isBusy */
function setBusy(isBusy) {
  send.hidden = isBusy
  stop.hidden = !isBusy
  log.ariaBusy = String(isBusy)
  input.focus()
}

form.addEventListener('submit', async (event) => {
  event.preventDefault()
  const message = input.value.trim()
  if (!message || send.hidden) return
  input.value = ''
  const answer = element('p', 'answer', '')
  show(log, element('p', 'question', message))
  show(log, answer)

  const controller = new AbortController()
  stop.onclick = () => controller.abort()
  setBusy(true)
  const note = await ask(message, answer, controller.signal)
  if (note) show(answer, element('small', '', note))
  setBusy(false)
})
