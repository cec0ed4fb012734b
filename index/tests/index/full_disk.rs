use cairn_disk::SimDisk;
use cairn_index::{Index, Options, Result};

use crate::{append, contents, create, delete_before, key, options, path};

#[test]
fn a_full_disk_keeps_changes_in_memory_and_the_last_checkpoint_whole() -> Result<()> {
    let (disk, mut index) = create(options(100, 16))?;
    append(&mut index, 2, 0..1000)?;
    index.checkpoint(b"before")?;
    let before = contents(&mut index)?;
    disk.set_capacity(Some(disk.used_bytes()));

    let refusals: Vec<_> =
        (0..10_000).filter_map(|number| index.put(&key(2, number), &[1; 24]).err()).collect();
    assert!(!refusals.is_empty() && refusals.iter().all(|error| error.is_full()));
    assert!(index.checkpoint(b"full").unwrap_err().is_full());
    assert_eq!(contents(&mut index)?.len(), 12_000);
    assert!(index.stats().cached_pages_peak <= 24, "{:?}", index.stats());
    assert!(contents(&mut Index::open_read_only(&disk, path(), Options::default())?)? == before);

    disk.set_capacity(None);
    index.checkpoint(b"after")?;
    assert_eq!(index.verify()?.entries, 12_000);
    assert!(index.stats().cached_pages <= 16);
    Ok(())
}

#[test]
fn draining_on_a_full_disk_makes_checkpoints_possible_again() -> Result<()> {
    let (disk, mut index) = create(options(100, 16))?;
    index.checkpoint(b"")?;
    disk.set_capacity(Some(40 * 4096));
    let filled =
        (0..10_000).map(|number| index.put(&key(0, number), &[1; 24])).filter(Result::is_err).count();
    assert!(filled > 0);

    for number in 0..10_000 {
        assert_eq!(index.get(&key(0, number))?, Some(&[1; 24][..]));
        assert!(delete_before(&mut index, 0, number + 1).err().is_none_or(|error| error.is_full()));
    }
    index.checkpoint(b"drained")?;
    assert_eq!(index.verify()?.entries, 0);
    Ok(())
}

#[test]
fn checkpoints_that_fail_for_space_leak_no_pages() -> Result<()> {
    let (disk, mut index) = create(Options::default())?;
    append(&mut index, 4, 0..500)?;
    index.checkpoint(b"")?;
    let size = index.stats().file_bytes;
    disk.set_capacity(Some(disk.used_bytes()));
    for number in 500..600 {
        append(&mut index, 4, number..number + 1)?;
        assert!(index.checkpoint(b"").unwrap_err().is_full());
    }
    disk.set_capacity(None);
    index.checkpoint(b"")?;
    assert!(index.stats().file_bytes < 2 * size);
    Ok(())
}

#[test]
fn an_index_is_created_and_opened_on_a_full_disk() -> Result<()> {
    let disk = SimDisk::new(1);
    disk.set_capacity(Some(0));
    let mut index = Index::create(&disk, path(), Options::default())?;
    append(&mut index, 1, 0..2000)?;
    assert!(index.checkpoint(b"").unwrap_err().is_full());
    disk.set_capacity(None);
    index.checkpoint(b"")?;
    disk.set_capacity(Some(0));
    assert_eq!(contents(&mut Index::open(&disk, path(), Options::default())?)?.len(), 2000);
    Ok(())
}
