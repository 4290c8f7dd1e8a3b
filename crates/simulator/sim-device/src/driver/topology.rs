//! The files under `/sys` by which the driver describes its devices.

use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{fs, io};

use crate::card::{COMPUTE_UNITS, Card, WAVES_PER_COMPUTE_UNIT};
use crate::debug::kernel;
use crate::settings::is_like_linux;

const CAPABILITY_SRAM_ECC: u64 = 0x0400_0000;
const CAPABILITY_SHARED_VIRTUAL_MEMORY: u64 = 0x0800_0000;
const LINK_PCIE: u64 = 2;
const LINK_XGMI: u64 = 11;
/// Of a link, in MB/s.
const BANDWIDTH: u64 = 50_000;
/// Memory that the host can reach too.
const HEAP_PUBLIC: u64 = 1;

#[derive(Default, Hash)]
struct Files(Vec<(String, String)>);

impl Files {
    fn text(&mut self, path: impl Into<String>, text: impl std::fmt::Display) {
        self.0.push((path.into(), format!("{text}\n")));
    }

    fn properties(&mut self, directory: &str, properties: &[(&str, u64)]) {
        let mut text = String::new();
        properties.iter().for_each(|(name, value)| _ = writeln!(text, "{name} {value}"));
        self.0.push((format!("{directory}/properties"), text));
    }

    /// Links `node` to each of the others. Node 0 is the host.
    fn links(&mut self, node: u64, node_count: u64) {
        for (index, other) in (0..node_count).filter(|&other| other != node).enumerate() {
            let (kind, weight) =
                if node == 0 || other == 0 { (LINK_PCIE, 20) } else { (LINK_XGMI, 15) };
            self.properties(
                &format!("nodes/{node}/io_links/{index}"),
                &[
                    ("type", kind),
                    ("node_from", node),
                    ("node_to", other),
                    ("weight", weight),
                    ("min_bandwidth", BANDWIDTH),
                    ("max_bandwidth", BANDWIDTH),
                    ("flags", 1),
                ],
            );
        }
    }

    fn host(&mut self, node_count: u64) {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        self.text("nodes/0/gpu_id", 0);
        self.text("nodes/0/name", "");
        self.properties(
            "nodes/0",
            &[
                ("cpu_cores_count", cores),
                ("mem_banks_count", 1),
                ("io_links_count", node_count - 1),
            ],
        );
        self.properties(
            "nodes/0/mem_banks/0",
            &[("heap_type", 0), ("size_in_bytes", super::host_memory_size())],
        );
        self.links(0, node_count);
    }

    fn card(&mut self, card: &Card, node_count: u64, shared_virtual_memory: bool) {
        let node = u64::from(card.index) + 1;
        let directory = format!("nodes/{node}");
        let first_simd = 0x8000_0000 + node * 0x1000;
        let simds_per_unit = u64::from(card.simds_per_compute_unit());
        let debugging = if is_like_linux() { kernel::debug_capability(card) } else { 0 };
        let capability = u64::from(card.capability() | debugging)
            | if shared_virtual_memory { CAPABILITY_SHARED_VIRTUAL_MEMORY } else { 0 }
            | if card.sram_ecc { CAPABILITY_SRAM_ECC } else { 0 };
        self.text(format!("{directory}/gpu_id"), card.gpu_id());
        self.text(format!("{directory}/name"), &card.processor);
        self.properties(
            &directory,
            &[
                ("cpu_cores_count", 0),
                ("simd_count", card.simd_count().into()),
                ("mem_banks_count", 1),
                ("caches_count", 2),
                ("io_links_count", node_count - 1),
                ("simd_id_base", first_simd),
                ("max_waves_per_simd", u64::from(WAVES_PER_COMPUTE_UNIT) / simds_per_unit),
                ("lds_size_in_kb", card.local_memory_size() >> 10),
                ("num_gws", 64),
                ("wave_front_size", card.arch.default_wave_size().lanes() as u64),
                ("array_count", 8),
                ("simd_arrays_per_engine", 1),
                ("cu_per_simd_array", u64::from(COMPUTE_UNITS) / 8),
                ("simd_per_cu", simds_per_unit),
                ("max_slots_scratch_cu", 32),
                ("gfx_target_version", card.target_version().into()),
                ("vendor_id", 0x1002),
                ("location_id", card.pci_location().into()),
                ("domain", 0),
                ("hive_id", if node_count > 2 { 1 } else { 0 }),
                ("drm_render_minor", 128 + u64::from(card.index)),
                ("num_sdma_engines", 2),
                ("num_sdma_queues_per_engine", 8),
                ("num_cp_queues", 24),
                ("max_engine_clk_fcompute", 1000),
                ("capability", capability),
                ("unique_id", card.gpu_id().into()),
                ("num_xcc", 1),
            ],
        );
        self.properties(
            &format!("{directory}/mem_banks/0"),
            &[
                ("heap_type", HEAP_PUBLIC),
                ("size_in_bytes", super::device_memory_size()),
                ("width", 4096),
                ("mem_clk_max", 1000),
            ],
        );
        for (level, kilobytes) in [(1, 16), (2, 8192)] {
            self.properties(
                &format!("{directory}/caches/{}", level - 1),
                &[
                    ("processor_id_low", first_simd),
                    ("level", level),
                    ("size", kilobytes),
                    ("cache_line_size", 64),
                    ("type", 9),
                ],
            );
        }
        self.links(node, node_count);
    }
}

/// Writes the description to the cache, under a name made from its content, and returns the
/// directory that stands for `/sys/class/kfd`.
pub fn write(cards: &[Card], shared_virtual_memory: bool) -> io::Result<PathBuf> {
    let node_count = cards.len() as u64 + 1;
    let mut files = Files::default();
    files.text("generation_id", 1);
    files.text("../module/initstate", "live");
    files.text("system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0");
    files.host(node_count);
    cards.iter().for_each(|card| files.card(card, node_count, shared_virtual_memory));

    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let cache = wb_sim_preload::cache_directory()?;
    let root = cache.join(format!("kfd-{:016x}", hasher.finish()));
    // File by file, so that one which a cache cleaner removed comes back.
    let partial = cache.join(format!("topology.{}", std::process::id()));
    for (name, text) in &files.0 {
        let path = root.join("kfd/topology").join(name);
        if !fs::read(&path).is_ok_and(|present| present == text.as_bytes()) {
            fs::create_dir_all(path.parent().unwrap_or(&root))?;
            fs::write(&partial, text)?;
            fs::rename(&partial, &path)?;
        }
    }
    Ok(root)
}
