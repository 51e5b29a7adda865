'use strict'
// `#loader` under the "module" condition, which bundlers set. They cannot follow this path, so they do not stop at the
// binary with an error that names no cure.
const { join } = require('node:path')

module.exports = require(/* webpackIgnore: true */ /* turbopackIgnore: true */ join(__dirname, '../../addon/loader.js'))
