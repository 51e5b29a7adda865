// Builds the page's elements. Names are only ever set as text.
/* exported find, element, toned, fill, figureItems, table */

/** @param {string} selector @param {ParentNode} [within] */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector))

/** @param {string} tag @param {object} properties @param {(Node | string)[]} children */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

/** @param {HTMLElement} target @param {Tone | false} [tone] */
function toned(target, tone) {
  if (tone) target.dataset.tone = tone
  return target
}

/**
 * Leaves alone what has not changed, so that text can be selected and is not read out again.
 * @param {Element} parent @param {(Node | string)[]} children
 */
function fill(parent, ...children) {
  const next = /** @type {Element} */ (parent.cloneNode())
  next.append(...children)
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes)
}

/** For a `dl`. @param {Figure[]} figures */
function figureItems(figures) {
  return figures.map(([name, value, note, tone]) => {
    const description = element('dd', {}, value, element('small', {}, note))
    return toned(element('div', {}, element('dt', {}, name), description), tone)
  })
}

/** @param {string[]} headings @param {Row[]} rows */
function table(headings, rows) {
  const head = element('tr', {}, ...headings.map((heading) => element('th', { scope: 'col' }, heading)))
  const body = rows.map(({ cells: [name, ...cells], note, tone }) => {
    const values = cells.map((cell, index) => {
      const value = element('td', {}, cell)
      // Shown beside the value where the table is too wide for the screen.
      value.dataset.heading = headings[index + 1]
      return value
    })
    const heading = element('th', { scope: 'row' }, name, note ? element('small', {}, note) : '')
    return toned(element('tr', {}, heading, ...values), tone)
  })
  return element('table', {}, element('thead', {}, head), element('tbody', {}, ...body))
}
