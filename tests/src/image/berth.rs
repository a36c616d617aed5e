//! Berth's own image: the one that the Dockerfile builds.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Image, Layer};
use crate::Program;

const PROGRAMS: [Program; 2] = [Program::Berth, Program::Agent];

impl Image {
    /// Builds Berth from this checkout and packs it as `name`, which includes a tag.
    pub async fn berth(name: &str) -> Result<Self> {
        let mut layer = Layer::new();
        for program in PROGRAMS {
            layer.file(program.name(), 0o755, &tokio::fs::read(program.build().await?).await?)?;
        }
        Self::pack(name, layer, config())
    }
}

fn config() -> Value {
    json!({"User": "65532:65532", "Entrypoint": ["/berth"]})
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::io::Read;

    use tokio::process::Command;

    use super::*;
    use crate::workspace::LINK_STATICALLY;
    use crate::{BERTH_IMAGE, Run, repository};

    fn unpack(archive: &[u8]) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(archive).entries()? {
            let (mut entry, mut contents) = (entry?, Vec::new());
            entry.read_to_end(&mut contents)?;
            files.insert(entry.path()?.display().to_string(), contents);
        }
        Ok(files)
    }

    #[tokio::test]
    async fn the_dockerfile_describes_the_same_image() -> Result<()> {
        let image = unpack(Image::berth(BERTH_IMAGE).await?.archive())?;
        let config = &serde_json::from_slice::<Value>(&image["config.json"])?["config"];
        let mut packed: Vec<_> = unpack(&image["layer.tar"])?
            .keys()
            .map(|file| format!("COPY --from=build /src/target/release/{file} /{file}"))
            .collect();
        for (key, value) in config.as_object().into_iter().flatten() {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            packed.push(format!("{} {value}", key.to_uppercase()));
        }

        let dockerfile = fs::read_to_string(repository().join("Dockerfile"))?;
        let (build, result) =
            dockerfile.split_once("FROM scratch\n").expect("it starts from nothing");
        let mut described: Vec<_> = result.lines().collect();
        described.sort_unstable();
        packed.sort_unstable();
        assert_eq!(described, packed);
        assert!(build.contains(&format!("RUSTC_WORKSPACE_WRAPPER=/src/{LINK_STATICALLY}\n")));
        assert!(build.starts_with(&format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
        Ok(())
    }

    #[tokio::test]
    async fn its_programs_need_no_shared_libraries() -> Result<()> {
        for program in PROGRAMS {
            let libraries = Command::new("ldd").arg(program.build().await?).run().await?;
            assert_eq!(libraries.trim(), "statically linked", "{program:?}");
        }
        Ok(())
    }
}
