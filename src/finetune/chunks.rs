//! Fine-tuning on labelled chunks. A first window of them is fine-tuned as any table is, which settles
//! the classes, the scaling and the kind of model. If there are more rows, `stream` carries that model on.

use ndarray::{ArrayRef1, ArrayRef2};

use super::strata::{Drawn, Read, Source};
use super::stream::{Marking, Stream};
use super::{Classifier, FineTuner, Regressor, Start, labels};
use crate::backend::Compiled;
use crate::data::{Given, Table};
use crate::model::{Network, weight_count};
use crate::objective::Target;
use crate::random::{self, Key};
use crate::{Error, Float, LabelledChunks, Result, Stop};

/// The room for a row's label, weight and places in the folds, counted in cells.
const ROW_OVERHEAD: usize = 24;

/// A source, and what its first reading drew.
struct Opened<'a> {
    source: Source<'a>,
    key: Key,
    window: Drawn,
    held: Drawn,
    is_whole: bool,
}

impl FineTuner<'_> {
    /// Like [`classify`](Self::classify), for more rows than memory holds, in any order. Each chunk is
    /// `(x, labels)` or `(x, labels, row_weights)`.
    ///
    /// ```
    /// use layerwise::{FineTuner, Pretrainer, ndarray::{Array1, Array2}};
    ///
    /// // A stand-in for files that each hold one class.
    /// let rows = |class: usize| Array2::from_shape_fn((60, 4), |(i, j)| (9 * class + i * j % 7) as f32);
    /// let read = |class: usize| Ok::<_, std::io::Error>((rows(class), Array1::from_elem(60, class)));
    ///
    /// let stack = Pretrainer::new(&[4, 8]).fit_chunks(|| Ok((0..3).map(|part| read(part).map(|(x, _)| x))))?;
    /// let classifier = FineTuner::new(&stack).classify_chunks(|| Ok((0..3).map(read)))?;
    /// assert_eq!(classifier.predict(&rows(2))?, Array1::from_elem(60, 2));
    /// # Ok::<(), layerwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `classify`, if [`row_weights`](Self::row_weights) is set, or if the source fails or changes
    /// between readings.
    pub fn classify_chunks(
        &self,
        mut chunks: impl LabelledChunks<Answers = ArrayRef1<usize>>,
    ) -> Result<Classifier> {
        self.classifier_from(&mut |visit| chunks.read(visit))
    }

    /// Like [`regress`](Self::regress), for more rows than memory holds, in any order. Each chunk is
    /// `(x, targets)` or `(x, targets, row_weights)`.
    ///
    /// # Errors
    /// As for `regress`, if [`row_weights`](Self::row_weights) is set, or if the source fails or changes
    /// between readings.
    pub fn regress_chunks<U: Float>(
        &self,
        mut chunks: impl LabelledChunks<Answers = ArrayRef2<U>>,
    ) -> Result<Regressor> {
        self.regressor_from(&mut |visit| chunks.read(visit))
    }

    fn classifier_from<'a>(&self, read: &'a mut Read<'a>) -> Result<Classifier> {
        let mut opened = self.open(read)?;
        let Given::Labels(given) = opened.window.given() else { unreachable!("they are labels") };
        let first = self.weighted(&opened).train_classifier(opened.window.x.table(), given)?;
        // Carrying on would make a resumed model forget the classes that the chunks lack.
        let is_resumed = !matches!(self.start, Start::Stack(_));
        if is_resumed && !first.classes.iter().all(|&label| opened.source.has(label)) {
            return Ok(first);
        }
        let mut marking = Marking { classes: first.classes.clone(), by_class: None };
        if let Some(rule) = &self.class_weights {
            let (indices, weights) = marking.mark(&opened.window)?;
            let shares = labels::shares(&indices, Some(&weights), first.classes.len());
            marking.by_class = Some(rule.of_each(&first.classes, &shares)?);
        }
        let target = Target::Label { classes: first.classes.len() };
        let network = self.carried_on(&first.network, &mut opened, target, marking)?;
        Ok(Classifier { network: Compiled::new(network), ..first })
    }

    fn regressor_from<'a>(&self, read: &'a mut Read<'a>) -> Result<Regressor> {
        let mut opened = self.open(read)?;
        let Given::Targets(given) = opened.window.given() else { unreachable!("they are targets") };
        let first = self.weighted(&opened).train_regressor(opened.window.x.table(), given)?;
        let target = Target::Values(first.output.clone());
        let network = self.carried_on(&first.network, &mut opened, target, Marking::default())?;
        Ok(Regressor { network: Compiled::new(network), ..first })
    }

    fn open<'a>(&self, read: &'a mut Read<'a>) -> Result<Opened<'a>> {
        if self.row_weights.is_some() {
            return Err(Error::Conflict("chunks carry their own row weights, as a third part"));
        }
        let (training, start) = (&self.setup.training, self.start.network());
        training.check()?;
        let mut scaler = start.scaler.clone();
        scaler.allow_missing = self.setup.allow_missing.unwrap_or(scaler.allow_missing);
        let mut source = Source::open(read, scaler, training.thread_limit())?;

        let cells = start.scaler.len() + source.targets + ROW_OVERHEAD;
        // Labels are sooner learned by heart than rows are.
        let is_whole =
            source.share_out(training.window_rows(cells, 2 * weight_count(&start.layers)));
        let (key, mut window, mut held) =
            (training.key().stream(random::Stream::Shuffle), Drawn::default(), Drawn::default());
        source.draw((key, 0), &mut window, Some(&mut held))?;
        Ok(Opened { source, key, window, held, is_whole })
    }

    /// These options, with the weights of the first window's rows.
    fn weighted(&self, opened: &Opened<'_>) -> Self {
        let is_weighted = opened.source.has_weights || !opened.is_whole;
        Self { row_weights: is_weighted.then(|| opened.window.weights.clone()), ..self.clone() }
    }

    /// The `first` network after it has trained on the rest of the source too, if there is any.
    fn carried_on(
        &self,
        first: &Network,
        Opened { source, key, window, held, .. }: &mut Opened<'_>,
        target: Target,
        marking: Marking,
    ) -> Result<Network> {
        let is_over =
            first.history[0].stop == Stop::Callback || self.setup.training.skips_training();
        if is_over || held.weights.is_empty() {
            return Ok(first.clone());
        }
        let validation = self.setup.validation.as_ref().map(|x| x.table());
        let validation: Option<(Table<'_>, Given<'_>)> = validation.zip(self.validation);
        Stream { source, key: *key, turn: 0, window, marking }.carry_on(
            self,
            first,
            target,
            (held, validation),
        )
    }
}
