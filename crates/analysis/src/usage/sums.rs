//! Resource-seconds summed over jobs, for each period.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Sums {
    pub allocated_cpu_seconds: f64,
    pub used_cpu_seconds: f64,
    pub allocated_gpu_seconds: f64,
    // The parts of `allocated_cpu_seconds` whose jobs lack a figure, or whose node is estimated.
    pub without_cpu_time: f64,
    pub without_gpu_count: f64,
    pub with_estimated_layout: f64,
    pub job_count: u64,
}

impl Sums {
    /// A job counts as one in each period that it touches.
    #[inline]
    pub fn scale(&self, fraction: f64) -> Self {
        Self {
            allocated_cpu_seconds: self.allocated_cpu_seconds * fraction,
            used_cpu_seconds: self.used_cpu_seconds * fraction,
            allocated_gpu_seconds: self.allocated_gpu_seconds * fraction,
            without_cpu_time: self.without_cpu_time * fraction,
            without_gpu_count: self.without_gpu_count * fraction,
            with_estimated_layout: self.with_estimated_layout * fraction,
            job_count: self.job_count,
        }
    }

    #[inline]
    pub fn add(&mut self, other: &Sums) {
        self.allocated_cpu_seconds += other.allocated_cpu_seconds;
        self.used_cpu_seconds += other.used_cpu_seconds;
        self.allocated_gpu_seconds += other.allocated_gpu_seconds;
        self.without_cpu_time += other.without_cpu_time;
        self.without_gpu_count += other.without_gpu_count;
        self.with_estimated_layout += other.with_estimated_layout;
        self.job_count += other.job_count;
    }
}

/// The sums of one name. Most names are active in only a part of the range, and only that part is allocated.
#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    /// The period of `cells[0]`.
    first_period: usize,
    cells: Vec<Sums>,
    /// Each job once, however many periods it touches.
    pub job_count: u64,
}

impl Row {
    pub fn get_cell(&self, period: usize) -> Sums {
        period.checked_sub(self.first_period).and_then(|index| self.cells.get(index)).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub fn get_cell_mut(&mut self, period: usize) -> &mut Sums {
        if period.wrapping_sub(self.first_period) >= self.cells.len() {
            self.extend_to(period);
        }
        &mut self.cells[period - self.first_period]
    }

    #[cold]
    fn extend_to(&mut self, period: usize) {
        if self.cells.is_empty() {
            self.first_period = period;
        } else if period < self.first_period {
            // Doubling keeps repeated growth at the front linear.
            let first_period = period.min(self.first_period.saturating_sub(self.cells.len()));
            self.cells.splice(..0, std::iter::repeat_n(Sums::default(), self.first_period - first_period));
            self.first_period = first_period;
        }
        if period - self.first_period >= self.cells.len() {
            self.cells.resize(period - self.first_period + 1, Sums::default());
        }
    }

    pub fn add_row(&mut self, other: &Row) {
        for (sums, period) in other.cells.iter().zip(other.first_period..) {
            self.get_cell_mut(period).add(sums);
        }
        self.job_count += other.job_count;
    }
}
