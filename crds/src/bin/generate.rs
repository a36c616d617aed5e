//! Writes the CRD manifests. Run it as `cargo crds`.

use std::{fs, io};

fn main() -> io::Result<()> {
    berth_crds::manifests::files().iter().try_for_each(|(path, text)| fs::write(path, text))
}
