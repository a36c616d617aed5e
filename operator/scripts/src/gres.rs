//! Slurm's generic resources, as both directives and `srun` write them.

/// The name and the rest of `gpu:a100:2`, `gres/gpu:2` or `scratch:100G`.
pub fn name_and_rest(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches("gres/").trim_start_matches("gres:");
    text.split_once(':').unwrap_or((text, ""))
}

pub fn is_gpu(name: &str) -> bool {
    name.eq_ignore_ascii_case("gpu")
}

/// The type, which may be empty, and the count of `2`, `a100` or `a100:2`.
pub fn model_and_count(gpus: &str) -> (&str, &str) {
    let is_model = gpus.is_empty() || gpus.contains(char::is_alphabetic) && !gpus.contains('$');
    gpus.split_once(':').unwrap_or(if is_model { (gpus, "1") } else { ("", gpus) })
}
