//! A tar file with no trace of who made it, or when.

use std::io;
use std::path::Path;

use tar::{Builder, EntryType, Header, HeaderMode};

/// Paths are relative to the image's root.
pub struct Layer(Builder<Vec<u8>>);

impl Layer {
    pub fn new() -> Self {
        let mut builder = Builder::new(Vec::new());
        builder.mode(HeaderMode::Deterministic);
        builder.follow_symlinks(false);
        builder.sparse(false);
        Self(builder)
    }

    pub fn file(&mut self, path: &str, mode: u32, contents: &[u8]) -> io::Result<()> {
        let mut header = header(EntryType::Regular, mode, contents.len());
        self.0.append_data(&mut header, path, contents)
    }

    pub fn folder(&mut self, path: &str, mode: u32) -> io::Result<()> {
        self.0.append_data(&mut header(EntryType::Directory, mode, 0), path, io::empty())
    }

    pub fn link(&mut self, path: &str, target: &str) -> io::Result<()> {
        self.0.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)
    }

    /// Adds everything under `root`, at `path`.
    pub fn tree(&mut self, path: &str, root: &Path) -> io::Result<()> {
        self.0.append_dir_all(path, root)
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.0.into_inner()
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}
