import { client } from '../../lib/llm.js'

// The dashboard takes Node's request and response, which only the Pages Router gives.
export default function dashboard(req, res) {
  client().dashboard()(req, res)
}
