//! Makes a sandbox look like a machine of its own to a kubelet.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::sandbox::Sandbox;
use crate::Run;
use crate::host::scratch::Scratch;

/// What every node claims to have, so that jobs are placed alike on any machine.
const CORES: usize = 4;

/// Where the kubelet and containerd keep state, in part at paths that cannot be configured.
const STATE: [&str; 3] = ["/run", "/var/lib", "/var/log"];

/// Machine-wide settings that a kubelet overwrites when it starts.
const SYSCTLS: [&str; 6] = [
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
];

pub async fn furnish(sandbox: &Sandbox, scratch: &Scratch, name: &str, number: u8) -> Result<()> {
    sandbox.command("tee")?.arg("/proc/sys/kernel/hostname").run_with_input(name).await?;
    for folder in STATE {
        sandbox.mount(["--types=tmpfs", "--options=mode=755", "tmpfs", folder]).await?;
    }
    for key in SYSCTLS {
        let setting = Path::new("/proc/sys").join(key);
        let copy = scratch.write(&format!("{name}/sysctl/{key}"), fs::read(&setting)?)?;
        cover(sandbox, &setting, &copy).await?;
    }
    claim_cores(sandbox, scratch, name, number).await?;
    // For the kubelet's volume mounts to reach containers. The host's mounts were cut off before.
    sandbox.mount(["--make-rshared", "/"]).await
}

/// The kubelet counts the `cpuN` folders in sysfs, and confines pods to the CPUs that they name.
/// So each must name a real CPU, and where there are too few, leading zeros let one be named again.
async fn claim_cores(sandbox: &Sandbox, scratch: &Scratch, name: &str, number: u8) -> Result<()> {
    let write =
        |file: &str, value: String| scratch.write(&format!("{name}/system/cpu/{file}"), value);
    write("online", fs::read_to_string("/sys/devices/system/cpu/online")?)?;
    let allowed = sched_getaffinity(None)?;
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    for (core, cpu) in cpus.cycle().skip(CORES * usize::from(number)).take(CORES).enumerate() {
        let topology = format!("cpu{}{cpu}/topology", "0".repeat(core));
        write(&format!("{topology}/core_id"), core.to_string())?;
        write(&format!("{topology}/physical_package_id"), 0.to_string())?;
    }
    cover(sandbox, Path::new("/sys/devices/system"), &scratch.path().join(name).join("system"))
        .await
}

async fn cover(sandbox: &Sandbox, original: &Path, substitute: &Path) -> Result<()> {
    sandbox.mount([OsStr::new("--bind"), substitute.as_os_str(), original.as_os_str()]).await
}
