// The keys in docs/clouds.md, against the types of the clouds' own libraries. This file is never run.
import { getTokenProvider } from '@aws/bedrock-token-generator'
import { DefaultAzureCredential, getBearerTokenProvider } from '@azure/identity'
import { GoogleAuth } from 'google-auth-library'
import type { Endpoint } from '../../index.mjs'

const auth = new GoogleAuth({ scopes: 'https://www.googleapis.com/auth/cloud-platform' })

export const keys: Endpoint['apiKey'][] = [
  getBearerTokenProvider(new DefaultAzureCredential(), 'https://cognitiveservices.azure.com/.default'),
  getTokenProvider({ region: 'eu-west-1' }),
  async () => (await auth.getAccessToken()) ?? '',
]
