//! The state behind variance and standard deviation.

/// A count, a mean and the sum of squared distances from it. Unlike a sum of squares, this
/// keeps its precision when the values lie far from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub count: u64,
    pub mean: f64,
    pub squares: f64,
}

impl Moments {
    pub fn of(value: f64) -> Self {
        Self { count: 1, mean: value, squares: 0.0 }
    }

    /// Chan, Golub and LeVeque's pairwise update.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            let count = self.count + other.count;
            let (distance, share) = (other.mean - self.mean, other.count as f64 / count as f64);
            self.squares += other.squares + distance * distance * self.count as f64 * share;
            self.mean += distance * share;
            self.count = count;
        }
    }

    /// The sample variance, which needs two values.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1).then(|| self.squares / (self.count - 1) as f64)
    }
}
