use std::sync::Arc;
use std::{fs, io};

use berth_agent::keys::{AUTHORITY_FILE, CERTIFICATE_FILE, PEER_NAME, PRIVATE_KEY_FILE};
use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::harness::{Attempt, Process, exited, soon};

/// The gang still works, ends well, and has printed nothing about its visitors.
async fn assert_undisturbed(attempt: &Attempt, leader: Process, worker: Process) {
    let launch = attempt.launch(attempt.pods[1], "echo fine");
    assert_eq!(launch.outcome().await, exited(0, "fine\n"));
    assert_eq!(leader.outcome().await, exited(0, ""));
    assert_eq!(worker.outcome().await, exited(0, ""));
}

fn trusting(attempt: &Attempt) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(attempt.path(AUTHORITY_FILE)).unwrap()).unwrap();
    #[expect(deprecated, reason = "ring is the provider that the agent uses")]
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots)
}

async fn call_worker(attempt: &Attempt, config: ClientConfig) -> io::Result<TlsStream<TcpStream>> {
    let socket = TcpStream::connect(attempt.pods[1]).await?;
    TlsConnector::from(Arc::new(config)).connect(PEER_NAME.try_into().unwrap(), socket).await
}

#[tokio::test]
async fn another_jobs_key_runs_nothing() {
    let (attempt, leader, worker) = Attempt::running().await;
    let stranger = Attempt::of(0);
    // It trusts the gang, so the refusal has to come from the gang's side.
    fs::copy(attempt.path(AUTHORITY_FILE), stranger.path(AUTHORITY_FILE)).unwrap();

    for &pod in &attempt.pods {
        let outcome = stranger.launch(pod, "touch trespassed").outcome().await;
        assert_eq!(outcome.code, Some(255), "{outcome:?}");
    }
    assert_undisturbed(&attempt, leader, worker).await;
    assert!(!attempt.path("trespassed").exists());
}

#[tokio::test]
async fn a_leader_does_not_enlist_another_jobs_worker() {
    let (attempt, mut stranger) = (Attempt::of(2), Attempt::of(2));
    let worker = attempt.work(1);
    attempt.listening(1).await;
    stranger.pods[1] = attempt.pods[1];
    stranger.publish(&[1, 1]);
    let impostor = Process::start(&mut stranger.leader(1, "echo started"));
    let cause = stranger.failure_of(impostor).await;
    assert!(cause.contains(&attempt.host(1)), "{cause}");

    attempt.publish(&[1, 1]);
    let mut leader = attempt.lead("echo started; cat");
    leader.line().await;
    assert_undisturbed(&attempt, leader, worker).await;
}

#[tokio::test]
async fn a_caller_with_no_certificate_is_refused() {
    let (attempt, leader, worker) = Attempt::running().await;
    let handshake = call_worker(&attempt, trusting(&attempt).with_no_client_auth());
    let refusal = soon("a refusal", async { handshake.await?.read_u8().await }).await.unwrap_err();
    assert!(refusal.to_string().contains("CertificateRequired"), "{refusal}");
    assert_undisturbed(&attempt, leader, worker).await;
}

#[tokio::test]
async fn a_frame_that_is_too_long_or_spoilt_is_hung_up_on() {
    let (attempt, leader, worker) = Attempt::running().await;
    let chain = vec![CertificateDer::from_pem_file(attempt.path(CERTIFICATE_FILE)).unwrap()];
    let key = PrivateKeyDer::from_pem_file(attempt.path(PRIVATE_KEY_FILE)).unwrap();
    let member = trusting(&attempt).with_client_auth_cert(chain, key).unwrap();
    // A length of 1 MiB and a byte, and a whole frame that claims a gang of 2^32 pods.
    for bytes in [&[0, 16, 0, 1][..], &[0, 0, 0, 6, 0, 128, 128, 128, 128, 16]] {
        let mut stream = call_worker(&attempt, member.clone()).await.unwrap();
        stream.write_all(bytes).await.unwrap();
        stream.flush().await.unwrap();
        soon("a hang-up", stream.read_u8()).await.unwrap_err();
    }
    assert_undisturbed(&attempt, leader, worker).await;
}

#[tokio::test]
async fn plain_tcp_is_hung_up_on() {
    let (attempt, leader, worker) = Attempt::running().await;
    let mut socket = TcpStream::connect(attempt.pods[1]).await.unwrap();
    socket.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    soon("a hang-up", socket.read_to_end(&mut Vec::new())).await.ok();
    assert_undisturbed(&attempt, leader, worker).await;
}

#[tokio::test]
async fn a_crowd_of_idle_callers_keeps_nobody_out() {
    let attempt = Attempt::of(2);
    let worker = attempt.work(1);
    attempt.listening(1).await;
    let mut crowd = Vec::new();
    for _ in 0..300 {
        crowd.push(TcpStream::connect(attempt.pods[1]).await.unwrap());
    }
    let oldest = soon("the oldest to be dropped", crowd[0].read(&mut [0])).await;
    assert_eq!(oldest.unwrap(), 0);

    attempt.publish(&[1, 1]);
    let mut leader = attempt.lead("echo started; cat");
    leader.line().await;
    assert_undisturbed(&attempt, leader, worker).await;
}
