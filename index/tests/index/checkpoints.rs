use cairn_disk::{Loss, RealDisk, SimDisk};
use cairn_index::{Error, Index, KEY_BYTES_MAX, Options, Result, VALUE_BYTES_MAX};

use crate::{append, contents, create, delete_before, options, path};

#[test]
fn power_loss_at_each_operation_of_a_checkpoint_leaves_the_old_one_or_the_new() -> Result<()> {
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0.. {
        let disk = SimDisk::new(seed);
        let mut index = Index::create(&disk, path(), options(50, 8))?;
        append(&mut index, 3, 0..300)?;
        index.checkpoint(b"old")?;
        let old = contents(&mut index)?;
        delete_before(&mut index, 1, 250)?;
        append(&mut index, 3, 300..400)?;
        let new = contents(&mut index)?;

        disk.lose_power_after(seed / 8, Loss::Random);
        let finished = index.checkpoint(b"new").is_ok();
        disk.lose_power(Loss::All);
        disk.power_on();

        let mut index = Index::open(&disk, path(), Options::default())?;
        let is_new = index.metadata() == b"new";
        assert!(contents(&mut index)? == if is_new { new } else { old }, "seed {seed}");
        index.verify()?;
        outcomes.insert((finished, is_new));
        if finished {
            break;
        }
    }
    assert_eq!(Vec::from_iter(outcomes), [(false, false), (false, true), (true, true)]);
    Ok(())
}

#[test]
fn a_checkpoint_that_a_killed_process_left_unsynced_is_durable_once_opened() -> Result<()> {
    for operation in 0..8 {
        let (disk, mut index) = create(options(50, 4))?;
        index.checkpoint(b"old")?;
        append(&mut index, 1, 0..10)?;
        disk.kill_after(operation);
        let _ = index.checkpoint(b"new");
        disk.kill();
        disk.power_on();
        let seen = Index::open(&disk, path(), Options::default())?.metadata().to_vec();
        disk.lose_power(Loss::All);
        disk.power_on();
        assert_eq!(Index::open(&disk, path(), Options::default())?.metadata(), seen);
    }
    Ok(())
}

#[test]
fn traffic_on_another_thread_stays_out_of_a_running_checkpoint() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("index");
    let mut index = Index::create(&RealDisk, &path, options(100, 16))?;
    for round in 0..5 {
        let expected = contents(&mut index)?;
        let mut checkpoint = index.begin_checkpoint(&[round as u8])?;
        std::thread::scope(|scope| {
            scope.spawn(|| checkpoint.run());
            (0..4).try_for_each(|stream| delete_before(&mut index, stream, round * 400))?;
            append(&mut index, 4, round * 500..(round + 1) * 500)
        })?;
        assert!(matches!(index.begin_checkpoint(b""), Err(Error::CheckpointRunning)));
        index.finish_checkpoint(checkpoint)?;
        assert!(contents(&mut Index::open_read_only(&RealDisk, &path, Options::default())?)? == expected);
    }
    assert!(index.stats().cached_pages_peak <= 16);
    Ok(())
}

#[test]
fn beginning_a_checkpoint_leaves_the_writes_and_syncs_to_its_job() -> Result<()> {
    let (disk, mut index) = create(Options::default())?;
    append(&mut index, 10, 0..500)?;
    let before = disk.counters();
    let mut checkpoint = index.begin_checkpoint(b"")?;
    assert_eq!(disk.counters(), before);
    checkpoint.run();
    assert_eq!(disk.counters().syncs, before.syncs + 2);
    index.finish_checkpoint(checkpoint)
}

#[test]
fn a_failed_sync_is_never_retried() -> Result<()> {
    let (disk, mut index) = create(Options::default())?;
    index.checkpoint(b"good")?;
    index.put(b"key", b"value")?;
    disk.fail_sync_after(0);
    assert!(matches!(index.checkpoint(b"bad"), Err(Error::Io { action: "sync", .. })));
    assert!(matches!(index.checkpoint(b"again"), Err(Error::Io { action: "sync", .. })));
    assert_eq!(Index::open(&disk, path(), Options::default())?.metadata(), b"good");
    Ok(())
}

#[test]
fn a_checkpoint_from_before_a_reset_cannot_touch_the_new_index() -> Result<()> {
    let (disk, mut old) = create(Options::default())?;
    append(&mut old, 1, 0..500)?;
    let mut late = old.begin_checkpoint(b"old")?;
    let mut index = Index::create(&disk, path(), Options::default())?;
    index.checkpoint(b"new")?;
    late.run();
    assert!(matches!(index.finish_checkpoint(late), Err(Error::CheckpointAbandoned)));
    assert_eq!(Index::open(&disk, path(), Options::default())?.metadata(), b"new");
    assert_eq!(index.verify()?.entries, 0);
    Ok(())
}

#[test]
fn a_read_only_index_refuses_changes_and_leaves_the_disk_alone() -> Result<()> {
    let (disk, mut index) = create(Options::default())?;
    index.put(b"key", b"value")?;
    index.checkpoint(b"")?;
    let operations = disk.counters().operations;
    let mut index = Index::open_read_only(&disk, path(), Options::default())?;
    assert_eq!(index.get(b"key")?, Some(&b"value"[..]));
    for refused in [index.put(b"a", b""), index.delete(b"key"), index.delete_range(..), index.checkpoint(b"")]
    {
        assert!(matches!(refused, Err(Error::ReadOnly)));
    }
    assert_eq!(disk.counters().operations, operations);
    Ok(())
}

#[test]
fn large_values_and_metadata_come_back_whole_and_the_limits_hold() -> Result<()> {
    let mut large = vec![0; 16 << 20];
    large.chunks_mut(1000).enumerate().for_each(|(number, chunk)| chunk[0] = number as u8);
    let (disk, mut index) = create(options(1000, 8))?;
    index.put(&[7; KEY_BYTES_MAX], &large)?;
    assert_eq!(index.stats().buffered_changes, 0);
    index.checkpoint(&large[1..])?;

    let mut index = Index::open(&disk, path(), options(1000, 8))?;
    assert!(index.metadata() == &large[1..]);
    assert!(index.get(&[7; KEY_BYTES_MAX])? == Some(&large[..]));
    assert_eq!(index.stats().cached_pages_peak, 1);

    let too_large = vec![0; VALUE_BYTES_MAX + 1];
    assert!(matches!(index.put(&[7; KEY_BYTES_MAX + 1], b""), Err(Error::TooLarge { what: "key", .. })));
    assert!(matches!(index.put(b"", &too_large), Err(Error::TooLarge { what: "value", .. })));
    assert!(matches!(index.checkpoint(&too_large), Err(Error::TooLarge { what: "metadata", .. })));
    assert_eq!(index.get(&[7; KEY_BYTES_MAX + 1])?, None);
    Ok(())
}
