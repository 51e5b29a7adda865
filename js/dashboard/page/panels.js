// The side panels that only some clients have something for.
/* exported panelSections */

/** @type {Panel[]} */
const PANELS = []

/** @param {Snapshot} snapshot */
function panelSections(snapshot) {
  return PANELS.flatMap(({ title, contentOf }) => {
    const content = contentOf(snapshot)
    return content.length > 0 ? element('section', {}, element('h2', {}, title), ...content) : []
  })
}
