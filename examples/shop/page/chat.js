// The conversation on the screen.
import { ask } from './answer.js'

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector))
const [log, form, send, stop] = ['main', 'form', '#send', '#stop'].map(find)
const input = /** @type {HTMLInputElement} */ (find('input'))

/** Scroll positions are fractions of a pixel on a zoomed page. */
const AT_THE_END = 4

/** @param {string} tag @param {string} className @param {string} textContent */
const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent })

/**
 * Follows the answer, unless the customer has scrolled up to read something.
 * @param {HTMLElement} parent @param {string | Node} part Text stays text, whatever the model writes.
 */
function show(parent, part) {
  const follows = log.scrollHeight - log.scrollTop - log.clientHeight < AT_THE_END
  parent.append(part)
  if (follows) log.scrollTop = log.scrollHeight
}

/** Send keeps its place, so that the second tap of a double tap does not land on Stop. @param {boolean} isBusy */
function setBusy(isBusy) {
  if (isBusy || document.activeElement === stop) input.focus()
  stop.hidden = !isBusy
  send.ariaDisabled = log.ariaBusy = String(isBusy)
}

// A refusal may be back, and the question with it, before the second tap.
send.addEventListener('click', (event) => event.detail > 1 && event.preventDefault())

form.addEventListener('submit', async (event) => {
  event.preventDefault()
  const message = input.value.trim()
  if (!message || !stop.hidden) return
  input.value = ''
  const answer = element('p', 'answer', '')
  log.append(element('p', 'question', message), answer)
  log.scrollTop = log.scrollHeight

  const controller = new AbortController()
  stop.onclick = () => controller.abort()
  setBusy(true)
  const note = await ask(message, (text) => show(answer, text), controller.signal)
  // With no answer, the question can be changed or sent again.
  if (!answer.textContent && !input.value) input.value = message
  if (note) show(answer, element('small', '', note))
  setBusy(false)
})
