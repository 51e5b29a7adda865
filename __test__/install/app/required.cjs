void require('./call.cjs')(require('llm-breakwater'), require('llm-breakwater/testing'))
