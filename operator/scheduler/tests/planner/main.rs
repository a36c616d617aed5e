mod audit;
mod backfill;
mod placement;
mod properties;
mod scenario;
mod waiting;
