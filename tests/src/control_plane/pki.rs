//! The keys and certificates of one lab. Its servers trust nobody else.

use std::net::IpAddr;

use anyhow::{Result, anyhow};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::host::scratch::Scratch;

pub const AUTHORITY: &str = "pki/authority.crt";
pub const SERVER_CERTIFICATE: &str = "pki/server.crt";
pub const SERVER_KEY: &str = "pki/server.key";
pub const ADMIN_CERTIFICATE: &str = "pki/admin.crt";
pub const ADMIN_KEY: &str = "pki/admin.key";
pub const ADMIN_TOKEN: &str = "pki/admin.token";
pub const STATIC_TOKENS: &str = "pki/tokens.csv";
pub const TOKEN_SIGNING_KEY: &str = "pki/tokens.key";
pub const TOKEN_PUBLIC_KEY: &str = "pki/tokens.pub";

/// Writes every file named above. The server's certificate is good for `addresses`.
pub fn generate(scratch: &Scratch, addresses: &[IpAddr]) -> Result<()> {
    let mut authority = named("berth-lab", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    scratch.write(AUTHORITY, authority.pem())?;

    let mut hosts: Vec<_> = addresses.iter().map(IpAddr::to_string).collect();
    hosts.push("kubernetes.default.svc".to_owned());
    let server = named("kube-apiserver", hosts)?;
    let mut admin = named("admin", Vec::new())?;
    admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
    for (subject, certificate_file, key_file) in
        [(server, SERVER_CERTIFICATE, SERVER_KEY), (admin, ADMIN_CERTIFICATE, ADMIN_KEY)]
    {
        let key = KeyPair::generate()?;
        scratch.write(certificate_file, subject.signed_by(&key, &authority)?.pem())?;
        scratch.write(key_file, key.serialize_pem())?;
    }

    // Checking a certificate on every request would slow the administrator, and so Berth's peers.
    let secret: [u8; 16] = ring::rand::generate(&ring::rand::SystemRandom::new())
        .or(Err(anyhow!("no randomness")))?
        .expose();
    let token = format!("{:x}", u128::from_le_bytes(secret));
    scratch.write(ADMIN_TOKEN, &token)?;
    scratch.write(STATIC_TOKENS, format!("{token},admin,admin,system:masters\n"))?;

    let tokens = KeyPair::generate()?;
    scratch.write(TOKEN_SIGNING_KEY, tokens.serialize_pem())?;
    scratch.write(TOKEN_PUBLIC_KEY, tokens.public_key_pem())?;
    Ok(())
}

fn named(name: &str, hosts: Vec<String>) -> Result<CertificateParams> {
    let mut subject = CertificateParams::new(hosts)?;
    subject.distinguished_name.push(DnType::CommonName, name);
    Ok(subject)
}
