//! Container images, packed without Docker.

mod berth;
mod layer;

use std::env::consts::ARCH;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

pub(crate) use self::layer::Layer;
use crate::host::cache::sha256;

/// Berth's own image, as the lab names it.
pub const BERTH_IMAGE: &str = "lab.local/berth:dev";

/// A shell and the usual small tools. Every real node has it.
pub const BUSYBOX_IMAGE: &str = "lab.local/busybox:1";

/// Open MPI 4.1 and `/opt/solver/allreduce`, with no ssh. Every real node has it.
pub const OPENMPI_IMAGE: &str = "lab.local/openmpi:4";

/// Holds each pod's namespaces open.
pub(crate) const SANDBOX_IMAGE: &str = "lab.local/pause:1";

/// An image in the format of `docker save`. The same contents give the same bytes.
pub struct Image {
    archive: Vec<u8>,
}

impl Image {
    /// `config` is the part of an OCI configuration that says how to run the image.
    pub(crate) fn pack(name: &str, layer: Layer, config: Value) -> Result<Self> {
        let layer = layer.finish()?;
        let config = json!({
            "os": "linux",
            "architecture": architecture(),
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
        });
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);

        let mut archive = Layer::new();
        archive.file("manifest.json", 0o644, manifest.to_string().as_bytes())?;
        archive.file("config.json", 0o644, config.to_string().as_bytes())?;
        archive.file("layer.tar", 0o644, &layer)?;
        Ok(Self { archive: archive.finish()? })
    }

    pub fn read(file: &Path) -> Result<Self> {
        Ok(Self { archive: std::fs::read(file)? })
    }

    pub fn archive(&self) -> &[u8] {
        &self.archive
    }
}

fn architecture() -> &'static str {
    match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
