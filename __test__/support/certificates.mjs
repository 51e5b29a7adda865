// Makes X.509 certificates, so that the repository holds no private key and the tests need no openssl.
import { X509Certificate, generateKeyPairSync, randomInt, sign } from 'node:crypto'

const DAY = 86_400_000
/** @param {string} digits */
const hex = (digits) => Buffer.from(digits, 'hex')

/** @param {number} tag @param {Buffer[]} parts */
function der(tag, ...parts) {
  const body = Buffer.concat(parts)
  const { length } = body
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255]
  return Buffer.concat([Buffer.from([tag, ...size]), body])
}

/** @param {Buffer[]} parts */
const sequence = (...parts) => der(0x30, ...parts)
/** @param {string} name */
const nameOf = (name) => sequence(der(0x31, sequence(hex('0603550403'), der(0x0c, Buffer.from(name)))))
/** @param {number} ms */
const timeOf = (ms) => der(0x17, Buffer.from(new Date(ms).toISOString().replace(/^\d\d|[-:T]|\.\d+/g, '')))
/** @param {string} host */
const hostOf = (host) =>
  /^\d/.test(host) ? der(0x87, Buffer.from(host.split('.').map(Number))) : der(0x82, Buffer.from(host))
const ECDSA_SHA256 = sequence(hex('06082a8648ce3d040302'))
const VERSION_3 = hex('a003020102')
const IS_AUTHORITY = sequence(hex('0603551d13'), hex('0101ff'), der(0x04, sequence(hex('0101ff'))))

/**
 * With no `issuer` it is self-signed, and marked as an authority, as `openssl req -x509` does.
 * @param {{ host?: string, issuer?: { name: Buffer, key: string | Buffer }, expired?: boolean }} [options]
 */
export function certificate({ host = '127.0.0.1', issuer, expired = false } = {}) {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  const name = nameOf(crypto.randomUUID())
  const hosts = sequence(hex('0603551d11'), der(0x04, sequence(hostOf(host))))
  const content = sequence(
    VERSION_3,
    der(0x02, Buffer.from([randomInt(1, 128)])),
    ECDSA_SHA256,
    issuer?.name ?? name,
    sequence(timeOf(Date.now() - 2 * DAY), timeOf(Date.now() + (expired ? -DAY : DAY))),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, issuer ? sequence(hosts) : sequence(hosts, IS_AUTHORITY)),
  )
  const signature = der(0x03, hex('00'), sign('sha256', content, issuer?.key ?? privateKey))
  const cert = new X509Certificate(sequence(content, ECDSA_SHA256, signature)).toString()
  return { name, cert, key: privateKey.export({ type: 'pkcs8', format: 'pem' }) }
}
