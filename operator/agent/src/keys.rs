//! The keys with which the pods of one attempt recognise each other.

use std::collections::BTreeMap;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, SanType, date_time_ymd,
};

/// The file of the attempt's own certificate authority, the only one that its agents trust.
pub const AUTHORITY_FILE: &str = "ca.crt";

/// The file of the certificate that every agent shows, as a client and as a server.
pub const CERTIFICATE_FILE: &str = "tls.crt";

/// The file of that certificate's private key.
pub const PRIVATE_KEY_FILE: &str = "tls.key";

/// The name on the certificate. Keys are made before pods have addresses, so all share one name.
pub const PEER_NAME: &str = "gang.berth.invalid";

/// Keys could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot generate the gang's keys")]
pub struct Error(#[from] rcgen::Error);

/// Makes the keys of one attempt, as PEM text by file name.
///
/// They belong in a Secret mounted at [`KEYS_DIR`](crate::contract::KEYS_DIR) in every pod of the
/// gang. The authority's private key is dropped here, so it never signs a second certificate.
pub fn generate() -> Result<BTreeMap<String, String>, Error> {
    let mut authority = timeless("Berth attempt");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut peer = timeless(PEER_NAME);
    peer.subject_alt_names = vec![SanType::DnsName(PEER_NAME.try_into()?)];
    peer.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    peer.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    let certificate = peer.signed_by(&key, &authority)?;

    Ok(BTreeMap::from([
        (AUTHORITY_FILE.to_owned(), authority.pem()),
        (CERTIFICATE_FILE.to_owned(), certificate.pem()),
        (PRIVATE_KEY_FILE.to_owned(), key.serialize_pem()),
    ]))
}

/// A certificate that no clock finds too new or too old. It is worthless once its pods are gone.
fn timeless(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = date_time_ymd(1970, 1, 1);
    params.not_after = date_time_ymd(9999, 12, 31);
    params
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use rustls::RootCertStore;
    use rustls::crypto::ring;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};
    use rustls::server::WebPkiClientVerifier;

    use super::*;

    type Keys = BTreeMap<String, String>;

    #[expect(deprecated, reason = "ring is the provider that the agent uses")]
    fn trusts(verifier: &Keys, caller: &Keys, years_since_1970: u64) -> bool {
        let parse = |pem: &String| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(parse(&verifier[AUTHORITY_FILE])).unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_hours(years_since_1970 * 365 * 24));
        WebPkiClientVerifier::builder_with_provider(
            roots.into(),
            Arc::new(ring::default_provider()),
        )
        .build()
        .unwrap()
        .verify_client_cert(&parse(&caller[CERTIFICATE_FILE]), &[], now)
        .is_ok()
    }

    #[test]
    fn keys_hold_whatever_the_clock_says() {
        let keys = generate().unwrap();
        for years in [0, 56, 5000] {
            assert!(trusts(&keys, &keys, years), "{years} years after 1970");
        }
    }

    #[test]
    fn one_attempt_does_not_trust_another() {
        assert!(!trusts(&generate().unwrap(), &generate().unwrap(), 56));
    }

    #[test]
    fn the_authority_keeps_no_private_key() {
        let mut keys = generate().unwrap();
        keys.retain(|_, pem| pem.contains("PRIVATE KEY"));
        assert_eq!(Vec::from_iter(keys.keys()), [PRIVATE_KEY_FILE]);
    }
}
