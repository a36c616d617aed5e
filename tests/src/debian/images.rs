//! The base images, cut down from a Debian system so that every node imports them in a moment.

use std::collections::BTreeSet;
use std::env::consts::ARCH;
use std::fs;

use anyhow::Result;
use serde_json::json;

use super::Root;
use crate::image::{Layer, SANDBOX_IMAGE};
use crate::{BUSYBOX_IMAGE, Image, OPENMPI_IMAGE, Run};

const SOLVER_SOURCE: &str = include_str!("../../images/allreduce.c");
pub const SOLVER: &str = "/opt/solver/allreduce";

/// All that decides what the images hold, so that an edit here makes them anew.
pub const RECIPE: &str =
    concat!(include_str!("images.rs"), include_str!("../../images/allreduce.c"));

/// Open MPI's plugins for hardware that the lab lacks. Their libraries outweigh all the rest.
const FABRICS: [&str; 4] = ["ofi", "openib", "psm", "ucx"];

pub async fn build(root: &Root) -> Result<[Image; 3]> {
    let shell = json!({"Cmd": ["sh"], "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]});
    let pause = json!({"Entrypoint": ["/bin/sleep", "inf"], "User": "65535:65535"});
    Ok([
        Image::pack(SANDBOX_IMAGE, busybox(root).await?, pause)?,
        Image::pack(BUSYBOX_IMAGE, busybox(root).await?, shell.clone())?,
        Image::pack(OPENMPI_IMAGE, open_mpi(root).await?, shell)?,
    ])
}

async fn busybox(root: &Root) -> Result<Layer> {
    let mut layer = Layer::new();
    layer.folder("tmp", 0o1777)?;
    layer.folder("bin", 0o755)?;
    layer.file("bin/busybox", 0o755, &fs::read(root.0.join("bin/busybox"))?)?;
    let tools = root.command("busybox").arg("--list").run().await?;
    for tool in tools.lines().filter(|tool| *tool != "busybox") {
        layer.link(&format!("bin/{tool}"), "busybox")?;
    }
    Ok(layer)
}

async fn open_mpi(root: &Root) -> Result<Layer> {
    let libraries = format!("/usr/lib/{ARCH}-linux-gnu");
    compile_solver(root, &format!("{libraries}/openmpi"), &[]).await?;

    let plugins = root
        .command("find")
        .args(
            ["openmpi/lib/openmpi3", "pmix2/lib/pmix"]
                .map(|folder| format!("{libraries}/{folder}")),
        )
        .args(["-name", "*mca_*.so"])
        .run()
        .await?;
    let mut programs =
        vec![SOLVER, "/bin/bash", "/usr/bin/orterun", "/usr/bin/orted", "/usr/bin/ompi_info"];
    programs.extend(
        plugins.lines().filter(|plugin| !FABRICS.iter().any(|fabric| plugin.contains(fabric))),
    );

    let pmix_data = format!("{libraries}/pmix2/share");
    let mut layer =
        system_with(root, &programs, &["/etc/openmpi", "/usr/share/openmpi", &pmix_data]).await?;
    layer.link("usr/bin/mpirun", "orterun")?;
    layer.link("usr/bin/mpiexec", "orterun")?;
    Ok(layer)
}

/// BusyBox, some programs with the libraries that they need, and some other files.
pub async fn system_with(root: &Root, programs: &[&str], others: &[&str]) -> Result<Layer> {
    let linked = root.command("ldd").args(programs).run().await?;
    let libraries =
        linked.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
    let files: BTreeSet<_> = libraries.chain(programs.iter().chain(others).copied()).collect();

    let staged = root.0.join("staged");
    fs::create_dir(&staged)?;
    let copy = ["--parents", "--recursive", "--dereference", "--target-directory=/staged"];
    root.command("cp").args(copy).args(files).run().await?;

    let mut layer = busybox(root).await?;
    layer.tree("", &staged)?;
    layer.link("usr/bin/env", "/bin/busybox")?;
    fs::remove_dir_all(staged)?;
    Ok(layer)
}

/// Against the MPI whose `include` and `lib` are in a folder.
pub async fn compile_solver(root: &Root, mpi: &str, flags: &[&str]) -> Result<()> {
    fs::create_dir_all(root.0.join("opt/solver"))?;
    root.command("gcc")
        .args(["-O2", "-Wall", "-Werror", "-o", SOLVER, "-xc", "-", "-lmpi"])
        .args([format!("-I{mpi}/include"), format!("-L{mpi}/lib")])
        .args(flags)
        .run_with_input(SOLVER_SOURCE)
        .await?;
    Ok(())
}
