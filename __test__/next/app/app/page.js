import { generateText } from 'ai'
import { model } from '../lib/llm.js'

export default async function Page({ searchParams }) {
  const { question } = await searchParams
  const { text } = await generateText({ model: model(), prompt: question })
  return <p>{text}</p>
}
