//! The variables that make a plain `torchrun`, or `init_process_group()` alone, span the gang.

use std::net::IpAddr;

use crate::environment::Environment;
use crate::gang::Gang;
use crate::mpi::interface_of;

/// PyTorch's own default.
const PORT: u16 = 29500;

pub fn variables(gang: &Gang, own_address: IpAddr, processes: u64) -> Environment {
    let members = gang.members();
    let rank = members.iter().position(|member| member.address == own_address).unwrap_or(0);
    // `torchrun` takes each of its options from PET_ and that option's name.
    let groups = [
        (&["PET_NNODES", "WORLD_SIZE"][..], members.len().to_string()),
        (&["PET_NODE_RANK", "RANK"], rank.to_string()),
        (&["PET_MASTER_ADDR", "MASTER_ADDR"], gang.leader().address.to_string()),
        (&["PET_MASTER_PORT", "MASTER_PORT"], PORT.to_string()),
        (&["PET_NPROC_PER_NODE"], processes.to_string()),
    ];
    let named = groups
        .iter()
        .flat_map(|(names, value)| names.iter().map(move |&name| (name, value.into())));
    // Gloo would look up the host's name, which on the host's network may lead to loopback.
    named.chain(interface_of(own_address).map(|name| ("GLOO_SOCKET_IFNAME", name.into()))).collect()
}
