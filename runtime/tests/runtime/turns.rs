//! On one device, building pipelines and running one for the first time take turns.

use std::sync::mpsc::channel;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use latite_runtime::Session;

use crate::driver::{Driver, calls, state};
use crate::kit::*;

fn run(session: &mut Session) {
    assert_eq!(session.run(&[ints(0..3)]).unwrap(), [ints(1..4)]);
}

fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "a thread is held up");
        sleep(Duration::from_millis(5));
    }
}

/// One new program is paused in its first call to `paused`. A warm one must run all the same, even in a new session.
/// Another new one must get as far as `reached`, and not to `held_back`.
fn check(paused: &'static str, reached: Option<&str>, held_back: &str) {
    let driver = Driver::new(false);
    // At low priority a wait sleeps at once, on any GPU.
    let mut options = validated();
    options.low_priority = true;
    let device = driver.open(&options).unwrap();
    let programs = [(); 3].map(|()| increment(&3.into()).load(&device));
    let [mut warm, mut first, mut second] = programs.each_ref().map(|program| program.session().unwrap());
    run(&mut programs[0].session().unwrap());
    scope(|scope| {
        let (_resumes_when_dropped, receiver) = channel();
        state().pause = Some((paused, receiver));
        scope.spawn(|| run(&mut first));
        wait_until(|| state().pause.is_none());
        let warm = scope.spawn(|| run(&mut warm));
        wait_until(|| warm.is_finished());

        state().calls.clear();
        scope.spawn(|| run(&mut second));
        wait_until(|| reached.is_none_or(|name| calls(name) > 0));
        sleep(Duration::from_secs(1));
        assert_eq!(calls(held_back), 0);
    });
}

#[test]
fn a_first_run_waits_for_a_build() {
    check("vkCreateComputePipelines", Some("vkEndCommandBuffer"), "vkQueueSubmit");
}

#[test]
fn a_build_waits_for_a_first_run() {
    check("vkWaitForFences", None, "vkCreateComputePipelines");
}
