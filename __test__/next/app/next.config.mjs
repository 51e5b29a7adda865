export default {
  output: 'standalone',
  serverExternalPackages: process.env.BUNDLE_IT ? [] : ['llm-breakwater'],
  experimental: { cpus: 1 },
}
