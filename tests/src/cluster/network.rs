//! One flat network for the API server, the nodes and their pods, with no route in or out.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use anyhow::Result;
use serde_json::{Value, json};

use super::sandbox::Sandbox;
use crate::control_plane::servers::SERVICE_ADDRESS;
use crate::host::scratch::Scratch;

/// The range set aside for benchmarks. It spans the Service range, so pods reach the API server
/// directly and need no kube-proxy.
const NETWORK: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const PREFIX: u8 = 15;

pub const API_SERVER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(SERVICE_ADDRESS, 443));

/// The bridge that every node is plugged into, in the sandbox where the API server listens.
pub struct Switch {
    pub sandbox: Sandbox,
}

impl Switch {
    pub async fn start(scratch: &Scratch) -> Result<Self> {
        let sandbox = Sandbox::start(scratch, "switch").await?;
        sandbox.ip(&bridge(0, SERVICE_ADDRESS)).await?;
        Ok(Self { sandbox })
    }

    pub async fn connect(&self, node: &Sandbox, number: u8) -> Result<()> {
        let cable = format!(
            "link add port{number} type veth peer name eth0 netns {}
             link set port{number} master br0 up",
            node.pid()?
        );
        self.sandbox.ip(&cable).await?;
        let bridge = bridge(number, node_address(number));
        node.ip(&format!("{bridge}\nlink set eth0 master br0 up")).await
    }

    /// Unplugged, a node's link stays up, and its packets vanish.
    pub async fn set_plugged(&self, number: u8, is_plugged: bool) -> Result<()> {
        let master = if is_plugged { "master br0" } else { "nomaster" };
        self.sandbox.ip(&format!("link set port{number} {master}")).await
    }
}

pub fn node_address(number: u8) -> Ipv4Addr {
    address(number, 1)
}

/// The CNI configuration that puts a node's pods on its bridge.
pub fn pod_network(number: u8) -> Value {
    let range = json!({
        "subnet": format!("{NETWORK}/{PREFIX}"),
        "rangeStart": address(number, 2),
        "rangeEnd": address(number, 254),
        "gateway": node_address(number),
    });
    let addresses =
        json!({"type": "host-local", "ranges": [[range]], "routes": [{"dst": "0.0.0.0/0"}]});
    json!({
        "cniVersion": "0.4.0",
        "name": "lab",
        "plugins": [{"type": "bridge", "bridge": "br0", "ipam": addresses}],
    })
}

fn address(node: u8, host: u8) -> Ipv4Addr {
    NETWORK | Ipv4Addr::new(0, 0, node, host)
}

/// Without a hardware address of its own, a bridge changes it as pods come and go.
fn bridge(number: u8, address: Ipv4Addr) -> String {
    format!(
        "link set lo up
         link add br0 address 02:00:00:00:00:{number:02x} type bridge
         address add {address}/{PREFIX} dev br0
         link set br0 up"
    )
}
