//! On one device, building pipelines and running one for the first time take turns.

use std::sync::mpsc::channel;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use latite_runtime::Session;

use crate::driver::{Driver, state};
use crate::kit::*;

fn run(session: &mut Session) {
    assert_eq!(session.run(&[ints(0..3)]).unwrap(), [ints(1..4)]);
}

fn calls(name: &str) -> usize {
    state().calls.get(name).copied().unwrap_or(0)
}

fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "a thread is held up");
        sleep(Duration::from_millis(5));
    }
}

/// One new program is paused in its first call to `paused`. A warm one must run all the same, and another new one must
/// not reach `held_back`.
fn check(paused: &'static str, held_back: &str) {
    let driver = Driver::new(false);
    let device = driver.open(&validated()).unwrap();
    let [mut warm, mut first, mut second] = [(); 3].map(|()| increment(&3.into()).load(&device).session().unwrap());
    run(&mut warm);
    scope(|scope| {
        let (_resumes_when_dropped, receiver) = channel();
        state().pause = Some((paused, receiver));
        scope.spawn(|| run(&mut first));
        wait_until(|| state().pause.is_none());
        let warm = scope.spawn(|| run(&mut warm));
        wait_until(|| warm.is_finished());

        let before = calls(held_back);
        scope.spawn(|| run(&mut second));
        sleep(Duration::from_secs(1));
        assert_eq!(calls(held_back), before);
    });
}

#[test]
fn a_first_run_waits_for_a_build() {
    check("vkCreateComputePipelines", "vkQueueSubmit");
}

#[test]
fn a_build_waits_for_a_first_run() {
    check("vkWaitForFences", "vkCreateComputePipelines");
}
