//! Abandoning a call from another thread.

use std::ops::ControlFlow;

use layerwise::{Autoencoder, Error, FineTuner, Interrupt, Pretrainer, Training};

use crate::support::{labels, surface};

#[test]
fn an_interrupt_ends_an_endless_fit_and_leaves_the_threads_as_they_were() {
    let x = surface(600, 200, 0);
    let (classes, stack) = (labels(&x, 3), Pretrainer::auto().untrained(&x).unwrap());
    let short = Autoencoder::new(200, 200).training(Training::new().epochs(2));
    let before = short.fit(&x).unwrap();
    for fine_tunes in [false, true] {
        let interrupt = Interrupt::new();
        let switch = interrupt.clone();
        let endless = Training::new().epochs(1 << 40).callback(move |_| {
            // It lands at some moment of a later epoch, while helpers are at work.
            let switch = switch.clone();
            std::thread::spawn(move || switch.trigger());
            ControlFlow::Continue(())
        });
        let outcome = interrupt.run(|| match fine_tunes {
            true => FineTuner::new(&stack).training(endless).classify(&x, &classes).map(drop),
            false => Autoencoder::new(200, 200).training(endless).fit(&x).map(drop),
        });
        assert!(matches!(outcome, Err(Error::Interrupted)));
        assert_eq!(short.fit(&x).unwrap(), before);
    }
}

#[test]
fn an_interrupt_passes_results_and_panics_on_until_it_is_triggered() {
    let (x, interrupt) = (surface(100, 6, 0), Interrupt::new());
    let stack = interrupt.run(|| Pretrainer::new(&[6, 2]).untrained(&x)).unwrap();
    assert!(std::panic::catch_unwind(|| interrupt.run::<()>(|| panic!("its own"))).is_err());

    interrupt.trigger();
    assert!(matches!(interrupt.run(|| stack.encode(&x)), Err(Error::Interrupted)));
    #[cfg(feature = "pca")]
    assert!(matches!(interrupt.run(|| layerwise::Pca::new(2).fit(&x)), Err(Error::Interrupted)));
}
