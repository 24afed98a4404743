//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

/// Replaces the file at `path` with what `write` writes. After a failure or a kill, the earlier file is as it was.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let draft = Draft::create(path)?;
        let mut writer = BufWriter::new(&draft.file);
        write(&mut writer)?;
        writer.into_inner()?;
        draft.publish()
    };
    attempt().map_err(|cause| Error::io(path.display(), cause))
}

/// Fails if an output is also an input or another output, under any name, or would join an input folder's files.
pub fn refuse_overwriting(outputs: &[&Path], inputs: &[&Path]) -> Result<()> {
    for (index, output) in outputs.iter().enumerate().filter(|(_, output)| !is_device(output)) {
        let target = resolve(output);
        let is_target =
            |other: &&Path| resolve(other) == target || same_file::is_same_file(other, output).unwrap_or(false);
        let holds_target =
            |folder: &&Path| super::has_parquet_extension(&target) && target.starts_with(resolve(folder));
        let mut inputs = inputs.iter().filter(|input| !is_device(input));
        if inputs.any(|input| is_target(input) || holds_target(input)) {
            return Err(Error::file(output.display(), "this output is also an input. Choose another name for it."));
        }
        if outputs[..index].iter().any(is_target) {
            return Err(Error::file(output.display(), "two outputs have this name. Give each its own."));
        }
    }
    Ok(())
}

/// Whether the path is a pipe, a terminal, an open descriptor or the like, which can be written but not replaced.
fn is_device(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) || find_descriptor(path).is_some()
}

/// The file descriptor of this process that a path such as `/dev/stdout` or `/proc/self/fd/1` names.
fn find_descriptor(path: &Path) -> Option<u32> {
    const MAX_LINK_COUNT: usize = 8;
    let descriptors =
        Path::new("/dev/fd").canonicalize().or_else(|_| Path::new("/proc/self/fd").canonicalize()).ok()?;
    let follow_link = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    let mut links = std::iter::successors(Some(path.to_owned()), follow_link).take(MAX_LINK_COUNT);
    let entry = links.find(|link| folder_of(link).canonicalize().is_ok_and(|directory| directory == descriptors))?;
    entry.file_name()?.to_str()?.parse().ok()
}

/// Whether `path` is `-`, `/dev/stdout` or another name for standard output.
pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || find_descriptor(path) == Some(1)
}

/// Opens a device without truncating it, since a shell may have redirected it to a file with `>>`.
fn open_device(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        // A duplicate shares its file offset with what the process prints afterwards.
        match find_descriptor(path) {
            Some(1) => return Ok(io::stdout().as_fd().try_clone_to_owned()?.into()),
            Some(2) => return Ok(io::stderr().as_fd().try_clone_to_owned()?.into()),
            _ => {}
        }
    }
    File::options().append(true).open(path)
}

/// Gives `file` the permissions of the file that it replaces, and its owner and group as far as the process may.
fn copy_ownership(file: &File, replaced: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may change the owner, but an owner may choose among its own groups.
        _ = fchown(file, Some(replaced.uid()), Some(replaced.gid()))
            .or_else(|_| fchown(file, None, Some(replaced.gid())));
    }
    file.set_permissions(replaced.permissions())
}

/// The path without links, whether or not the file exists yet.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (folder_of(path).canonicalize(), path.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => path.to_owned(),
    })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that takes the place of its target only when it is published.
pub(super) struct Draft {
    pub file: File,
    target: PathBuf,
    state: State,
}

enum State {
    /// The file has no name yet, so not even a kill leaves it behind.
    #[cfg(target_os = "linux")]
    Unnamed,
    Hidden(TempPath),
    Device,
}

impl Draft {
    pub fn create(path: &Path) -> io::Result<Self> {
        if is_device(path) {
            return Ok(Self { file: open_device(path)?, target: path.to_owned(), state: State::Device });
        }
        let target = resolve(path);
        let (file, state) = open_beside(&target)?;
        if target.exists() {
            // Opening it refuses a folder or a write-protected file before the work is done.
            copy_ownership(&file, &File::options().write(true).open(&target)?.metadata()?)?;
        }
        Ok(Self { file, target, state })
    }

    pub fn publish(self) -> io::Result<()> {
        if self.target.is_file() {
            // The earlier file goes only when the disk has accepted all of the new one.
            self.file.sync_data()?;
        }
        let hidden = match self.state {
            #[cfg(target_os = "linux")]
            State::Unnamed => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file));
                let link = |name: &Path| Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                tempfile::Builder::new().make_in(folder_of(&self.target), link)?.into_temp_path()
            }
            State::Hidden(path) => path,
            State::Device => return Ok(()),
        };
        Ok(hidden.persist(&self.target)?)
    }
}

fn open_beside(target: &Path) -> io::Result<(File, State)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags, open};
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        // Network file systems have no unnamed files.
        if let Ok(file) = open(folder_of(target), flags, Mode::from_raw_mode(0o666)) {
            return Ok((file.into(), State::Unnamed));
        }
    }
    let (file, path) = tempfile::Builder::new().make_in(folder_of(target), |name| File::create_new(name))?.into_parts();
    Ok((file, State::Hidden(path)))
}
