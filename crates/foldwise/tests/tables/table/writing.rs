//! Writing tables and replacing files.

use std::path::Path;
use std::{fs, io};

use foldwise::table::{ReadOptions, Table, TableWriter, refuse_overwriting, replace_file};

use super::{assert_says, chunks, read, show};

fn start(table: &Table, path: &Path) -> TableWriter {
    let mut writer = TableWriter::create(Some(path), table.columns()).unwrap();
    writer.write(&chunks(table)).unwrap();
    writer
}

#[test]
fn every_format_reads_back_the_same() {
    let table = read(
        "x,\"a,b\",when\n0.30000000000000004,\"say \"\"hi\"\"\nthen\",2024-01-31 06:00:01.25\n1e-300,=1+1,\n,,1900-01-01\n",
    );
    let folder = tempfile::tempdir().unwrap();
    let names = [
        "out.csv",
        "out.TSV",
        "out.csv.gz",
        #[cfg(feature = "parquet")]
        "out.parquet",
    ];
    for path in names.map(|name| folder.path().join(name)) {
        start(&table, &path).finish().unwrap();
        assert_eq!(show(&Table::read(&path, &ReadOptions::default()).unwrap()), show(&table));
    }
    assert!(fs::read_to_string(folder.path().join("out.TSV")).unwrap().starts_with("x\t"));
}

#[test]
fn formulas_stay_text_and_labels_stay_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    start(&read("=name\n=1+1\n@SUM(A1)\n+cmd|x\n-2+3\n-1\n+\n--\n-1.5e3\nA-\n\"\"\n"), &path).finish().unwrap();
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        "'=name\n'=1+1\n'@SUM(A1)\n'+cmd|x\n'-2+3\n-1\n+\n--\n-1.5e3\nA-\n\"\"\n"
    );
}

#[test]
fn an_unfinished_write_leaves_the_earlier_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    fs::write(&path, "earlier").unwrap();
    let full_disk =
        replace_file(&path, |writer| writer.write_all(&[0; 100_000]).and(Err(io::ErrorKind::StorageFull.into())));
    assert_says(&full_disk.unwrap_err().to_string(), &["out.csv", "disk is full"]);
    let writer = start(&read("x\n1\n"), &path);
    // On Linux not even a kill at this point would leave a second file.
    assert!(!cfg!(target_os = "linux") || fs::read_dir(folder.path()).unwrap().count() == 1);
    drop(writer);
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn replacing_keeps_permissions_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [ordinary, new, link] = ["ordinary", "new", "link"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&ordinary, "").unwrap();
    replace_file(&new, |writer| writer.write_all(b"first")).unwrap();
    assert_eq!(mode(&new), mode(&ordinary));
    fs::set_permissions(&new, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&new, &link).unwrap();
    replace_file(&link, |writer| writer.write_all(b"second")).unwrap();
    assert_eq!((fs::read_to_string(&new).unwrap().as_str(), mode(&new), link.is_symlink()), ("second", 0o600, true));
}

#[test]
fn an_output_may_not_be_an_input_under_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let [input, link, roundabout, other, part] =
        ["in.csv", "link.csv", "./in.csv", "out.csv", "out.parquet"].map(|name| folder.path().join(name));
    fs::write(&input, "x\n1\n").unwrap();
    fs::hard_link(&input, &link).unwrap();
    for output in [&input, &link, &roundabout] {
        assert_says(&refuse_overwriting(&[output], &[&input]).unwrap_err().to_string(), &["also an input"]);
    }
    assert!(refuse_overwriting(&[&part], &[folder.path()]).is_err());
    assert!(refuse_overwriting(&[&other, &other], &[&input]).is_err());
    assert!(refuse_overwriting(&[&other, &part], &[&input, Path::new("-")]).is_ok());
}

#[test]
fn an_extension_never_names_another_format_than_the_contents() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["out.feather", "out.json", "out.xlsx", "out.parquet.gz", "out.csv.zst"] {
        assert_says(
            &read("x\n1\n").save(Some(&directory.path().join(name))).unwrap_err().to_string(),
            &[name, ".parquet"],
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_descriptor_is_appended_to() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "earlier\n").unwrap();
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file.as_file()));
    read("x\n1\n").save(Some(Path::new(&path))).unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "earlier\nx\n1\n");
}

#[test]
#[cfg(unix)]
fn replacing_keeps_the_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let file = tempfile::NamedTempFile::new().unwrap();
    // Without root this fails, and the test covers only the process's own user and group.
    _ = chown(&file, Some(12_345), Some(54_321));
    let get_owner = || fs::metadata(&file).map(|metadata| (metadata.uid(), metadata.gid())).unwrap();
    let expected = get_owner();
    replace_file(file.path(), |writer| writer.write_all(b"new")).unwrap();
    assert_eq!(get_owner(), expected);
}
