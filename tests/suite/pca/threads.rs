//! PCA borrows threads, and never needs them.

use layerwise::Pca;
use ndarray::Array2;

use super::{Planted, single};

/// Data for the covariance, Gram and iterative solvers, with enough work to share.
fn tables() -> [Array2<f32>; 3] {
    [(2100, 1100), (140, 3000), (1300, 1400)]
        .map(|(rows, columns)| single(&Planted::new(rows, columns, 9, |i| 1.0 / (1.0 + i)).x))
}

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

#[test]
fn a_limit_of_one_thread_asks_nothing_of_the_pool() {
    // While the other thread is held, any job that this one spawns stays in its queue.
    let spawns = |work: &(dyn Fn() + Sync)| {
        let barrier = std::sync::Barrier::new(2);
        let pending = pool(2).broadcast(|context| {
            barrier.wait();
            let pending = context.index() == 0 && {
                work();
                rayon::yield_local() == Some(rayon::Yield::Executed)
            };
            barrier.wait();
            pending
        });
        pending[0]
    };
    let tables = tables();
    for x in &tables {
        assert!(spawns(&|| drop(Pca::new(4).fit(x))));
        assert!(!spawns(&|| drop(Pca::new(4).threads(1).fit(x))));
        assert_eq!(Pca::new(4).threads(1).fit(x).unwrap(), Pca::new(4).fit(x).unwrap());
    }
    let (x, model) = (&tables[0], Pca::new(4).fit(&tables[0]).unwrap());
    assert!(spawns(&|| drop(model.encode(x))));
    for limited in [0, 1].map(|threads| model.clone().with_threads(threads)) {
        assert!(!spawns(&|| drop(limited.encode(x))));
        assert_eq!(limited.encode(x).unwrap(), model.encode(x).unwrap());
        assert_eq!(limited, model);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library cannot fork")]
fn a_forked_child_finishes_without_its_parent_s_threads() {
    const NAME: &str = "pca::threads::a_forked_child_finishes_without_its_parent_s_threads";

    // Another test's thread could hold a lock at the fork, so this one gets a process of its own.
    if std::env::var_os("LAYERWISE_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone
            .args(["--exact", NAME])
            .env("LAYERWISE_TEST_ALONE", "1")
            .env("RAYON_NUM_THREADS", "3");
        let output = alone.output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    let tables = tables();
    let fit_all =
        || tables.each_ref().map(|x| Pca::new(4).fit(x).and_then(|model| model.errors(x)).ok());
    let expected = fit_all();
    assert!(expected.iter().all(Option::is_some));
    // The pool's threads hold locks while they fall asleep.
    std::thread::sleep(std::time::Duration::from_millis(200));
    let mut status = -1;
    // SAFETY: the child only computes and leaves, and its alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit(i32::from(fit_all() != expected));
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}
