//! The samples have no checksum, so that a mutation is not refused for that alone.

use rediskube_fuzz::{Fuzz, fuzz_tests};

use super::samples::{Log, SPLIT_ALL, Sample, file_with_every_record, samples};
use super::{Error, LIMITS, Limits, header, survey};

fuzz_tests!(rdb_files: 5000);

fn rdb_files(fuzz: Fuzz) {
    let mut corpus = Vec::from_iter(samples().iter().map(Sample::file));
    corpus.push(file_with_every_record());
    let small_pieces = Limits {
        piece: 3,
        ..SPLIT_ALL
    };
    fuzz.bytes(&corpus, |file| {
        let surveyed = survey(file);
        if let Ok((expected, _)) = &surveyed {
            assert_eq!(&header(file).unwrap(), expected);
        }
        for limits in [LIMITS, SPLIT_ALL, small_pieces] {
            match (&surveyed, Log::of(file, limits)) {
                (Ok((_, expected)), Ok((log, contents))) => {
                    assert_eq!(&contents, expected);
                    assert_eq!(log.keys.len() as u64, contents.key_count());
                    // Nothing grows faster than LZF lets it.
                    let longest = log.commands.iter().flatten().map(Vec::len).max();
                    assert!(longest.unwrap_or(0) <= 88 * file.len());
                }
                // Only splitting looks into a value, and an empty one is always split.
                (Ok(_), Err(error)) => assert!(matches!(error, Error::Damaged { .. }), "{error}"),
                (Err(error), Ok(_)) => panic!("only the survey says that it {error}"),
                (Err(_), Err(error)) => assert!(!matches!(error, Error::Io(_)), "{error}"),
            }
        }
        surveyed.is_ok()
    });
}
