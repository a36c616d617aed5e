//! The archive of a release: all that it takes to install and use Berth without its source.

use std::env::consts::ARCH;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use crate::host::command::isolated;
use crate::image::Layer;
use crate::{Image, Program, Run, repository, tools};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Writes it into a folder, and returns its path.
pub async fn write(folder: &Path) -> Result<PathBuf> {
    let packaged = tempfile::tempdir()?;
    let mut helm = isolated(tools().await?.join("helm"));
    helm.env("HOME", packaged.path())
        .current_dir(&packaged)
        .arg("package")
        .arg(repository().join("charts/berth"))
        .run()
        .await?;

    let top = format!("berth-{VERSION}");
    let (mut files, chart) = (Layer::new(), format!("{top}.tgz"));
    for program in [Program::Berth, Program::Plugin] {
        files.file(
            &format!("{top}/bin/{}", program.name()),
            0o755,
            &fs::read(program.build().await?)?,
        )?;
    }
    files.file(&format!("{top}/chart.tgz"), 0o644, &fs::read(packaged.path().join(chart))?)?;
    files.file(
        &format!("{top}/image.tar"),
        0o644,
        Image::berth(&format!("berth:{VERSION}")).await?.archive(),
    )?;
    for name in ["CHANGELOG.md", "LICENSE", "README.md"] {
        files.file(&format!("{top}/{name}"), 0o644, &fs::read(repository().join(name))?)?;
    }
    for name in ["docs", "examples", "charts/berth/files"] {
        files.tree(&format!("{top}/{name}"), &repository().join(name))?;
    }

    let path = folder.join(format!("{top}-{ARCH}-linux.tar.gz"));
    let mut archive = GzEncoder::new(fs::File::create(&path)?, Compression::fast());
    archive.write_all(&files.finish()?)?;
    archive.finish()?;
    Ok(path)
}
