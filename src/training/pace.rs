//! A stage's way through its schedule, which a plateau shortens.

/// A plateau is this share of the budget without the error falling by `NOTABLE` of itself.
const PLATEAU: f64 = 0.2;
const NOTABLE: f64 = 1e-3;
/// After a plateau, the rate still has to decay. It does so this many times faster.
const HASTE: f64 = 3.0;

/// Where a stage stands in its schedule, and how its error has fared.
pub(super) struct Pace {
    pub epoch: usize,
    pub last_epoch: usize,
    pub progress: f64,
    /// The progress after the last epoch.
    pub end: f64,
    pub best_epoch: usize,
    best_error: f64,
    /// The last notable improvement, while a plateau is being watched for.
    notable: Option<(f64, f64)>,
}

impl Pace {
    pub fn new(epochs: usize, ends_on_plateau: bool) -> Self {
        let notable = ends_on_plateau.then_some((0.0, f64::INFINITY));
        Self {
            epoch: 0,
            last_epoch: epochs,
            progress: 0.0,
            end: 1.0,
            best_epoch: 0,
            best_error: f64::INFINITY,
            notable,
        }
    }

    /// The share of the schedule that the next epoch covers.
    pub fn stride(&self) -> f64 {
        (self.end - self.progress) / (self.last_epoch - self.epoch) as f64
    }

    pub fn observe(&mut self, error: f64) {
        (self.progress, self.epoch) = (self.progress + self.stride(), self.epoch + 1);
        if error < self.best_error {
            (self.best_epoch, self.best_error) = (self.epoch, error);
        }
        match self.notable {
            Some((_, before)) if error < before * (1.0 - NOTABLE) => {
                self.notable = Some((self.progress, error))
            }
            Some((since, _)) if self.progress - since >= PLATEAU => {
                self.last_epoch =
                    self.epoch + ((self.last_epoch - self.epoch) as f64 / HASTE).ceil() as usize;
                self.notable = None;
            }
            _ => {}
        }
    }
}
