//! The operating system's certificate store may be missing, or differ from Node's. TLS here trusts what Node trusts.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::environment::Environment;

/// Made once for the process. Fetching and parsing Node's certificates takes milliseconds, which plain HTTP is spared.
pub fn shared_config(needs_roots: bool, environment: &dyn Environment) -> Result<Arc<ClientConfig>, String> {
    static WITH_ROOTS: OnceLock<Result<Arc<ClientConfig>, Error>> = OnceLock::new();
    static WITHOUT_ROOTS: OnceLock<Result<Arc<ClientConfig>, Error>> = OnceLock::new();
    let config = if needs_roots { &WITH_ROOTS } else { &WITHOUT_ROOTS };
    // Asked for first, so that no other thread waits on this one's JavaScript.
    let roots = if needs_roots && config.get().is_none() { environment.root_certificates() } else { String::new() };
    config.get_or_init(|| client_config(&roots).map(Arc::new)).clone().map_err(|error| error.to_string())
}

fn client_config(roots_pem: &str) -> Result<ClientConfig, Error> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is small and builds for every target")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots: Vec<_> = CertificateDer::pem_slice_iter(roots_pem.as_bytes()).flatten().collect();
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    let verifier = NodeRoots { roots, store, algorithms: provider.signature_verification_algorithms };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// The standard checks, with one difference: like Node, it accepts a trusted root as the server's own certificate,
/// which is what `openssl req -x509` and `NODE_EXTRA_CA_CERTS` give a local server.
#[derive(Debug)]
struct NodeRoots {
    roots: Vec<CertificateDer<'static>>,
    store: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for NodeRoots {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(server)?;
        let all = self.algorithms.all;
        match rustls::client::verify_server_cert_signed_by_trust_anchor(&parsed, &self.store, chain, now, all) {
            // webpki has checked the validity period before it reports this.
            Err(Error::InvalidCertificate(CertificateError::Other(reason)))
                if reason.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) =>
            {
                if !self.roots.contains(server) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
            }
            verdict => verdict?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
