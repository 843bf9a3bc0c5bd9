//! Runs the target named in `FUZZ_TARGET` under libFuzzer, after writing its examples to
//! `FUZZ_CORPUS`. With no target, lists them.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use zabra_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_examples() {
    let examples = (TARGET.examples)();
    let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (index, example) in examples.iter().enumerate() {
        fs::write(corpus.join(format!("example-{index}")), example).expect("a writable corpus");
    }
}

libfuzzer_sys::fuzz_target!(init: write_examples(), |input: &[u8]| {
    (TARGET.run)(input);
});
