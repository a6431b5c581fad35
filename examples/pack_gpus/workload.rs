//! The nodes and pods of an openb list, and the orders in which they come.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wharfinger::cluster::{ClaimRequest, Node};
use wharfinger::device::{Device, DeviceRequest, MAX_DEVICES, Share};
use wharfinger::{Bytes, Resources};

use crate::table::{self, Row};

/// Shares of a GPU are counted in thousandths.
const WHOLE_GPU: u64 = 1000;

/// A shuffled run brings pods for this percentage of the GPUs, as the paper's runs do.
pub(crate) const FULL_RUN: u64 = 130;

/// The most pods in a run that is not simply a file's rows.
pub(crate) const MAX_ARRIVALS: usize = 10_000_000;

pub(crate) struct Machine {
    resources: Resources,
    gpus: Vec<Device>,
}

impl Machine {
    fn parse(row: &Row<'_>) -> Result<Self> {
        let gpu = |index: u32| match (Device::new("gpu", &index.to_string()), row.text("model")) {
            (gpu, "") => gpu,
            (gpu, model) => gpu.with_model(model),
        };
        Ok(Self {
            resources: resources(row)?,
            gpus: (0..gpu_count(row, "gpu")?).map(gpu).collect(),
        })
    }

    pub(crate) fn node(&self, id: &str) -> Node {
        Node::new(id, self.resources.clone()).with_devices(self.gpus.iter().cloned())
    }
}

pub(crate) struct Pod {
    pub(crate) request: ClaimRequest,
    /// Thousandths of a GPU, over all its devices.
    pub(crate) demand: u64,
}

impl Pod {
    fn parse(row: &Row<'_>) -> Result<Self> {
        let request = ClaimRequest::new(resources(row)?);
        let count = gpu_count(row, "num_gpu")?;
        if count == 0 {
            return Ok(Self { request, demand: 0 });
        }
        let each = row.number("gpu_milli")?;
        ensure!(
            (1..=WHOLE_GPU).contains(&each),
            "gpu_milli is {each}: with num_gpu above 0 it must be from 1 to {WHOLE_GPU}"
        );
        let gpus = match count {
            1 => DeviceRequest::shared("gpu", Share::new(each as u32, WHOLE_GPU as u32)?),
            _ => DeviceRequest::whole("gpu", count),
        };
        let models = row.text("gpu_spec").split('|').map(str::trim).filter(|m| !m.is_empty());
        let request = request.with_devices(gpus.with_models(models));
        Ok(Self { request, demand: u64::from(count) * each })
    }
}

fn resources(row: &Row<'_>) -> Result<Resources> {
    let cores = Resources::new().with_millicores(row.number("cpu_milli")?);
    Ok(cores.with_memory(Bytes::mib(row.number("memory_mib")?)))
}

fn gpu_count(row: &Row<'_>, column: &str) -> Result<u32> {
    let count = row.number(column)?;
    ensure!(count <= MAX_DEVICES as u64, "{column} is {count}: it must be at most {MAX_DEVICES}");
    Ok(count as u32)
}

/// One run: the pods as they arrive, and the nodes as they win ties. Both are data rows, from 0.
pub(crate) struct Order {
    pub(crate) pods: Vec<usize>,
    pub(crate) nodes: Vec<usize>,
}

pub(crate) struct Workload {
    pub(crate) machines: Vec<Machine>,
    pub(crate) pods: Vec<Pod>,
}

impl Workload {
    pub(crate) fn read(nodes: &Path, pods: &Path) -> Result<Self> {
        let pod_columns = ["cpu_milli", "memory_mib", "num_gpu", "gpu_milli"];
        Ok(Self {
            machines: table::read(nodes, &["cpu_milli", "memory_mib", "gpu"], Machine::parse)?,
            pods: table::read(pods, &pod_columns, Pod::parse)?,
        })
    }

    /// Thousandths of a GPU in the cluster.
    pub(crate) fn capacity(&self) -> u64 {
        self.machines.iter().map(|machine| machine.gpus.len() as u64 * WHOLE_GPU).sum()
    }

    /// Models that pods name and no node has, which is usually a slip of spelling.
    pub(crate) fn unknown_models(&self) -> Vec<&str> {
        let gpus = self.machines.iter().filter_map(|machine| machine.gpus.first());
        let known: BTreeSet<_> = gpus.filter_map(Device::model).collect();
        let requests = self.pods.iter().filter_map(|pod| pod.request.devices());
        let named: BTreeSet<_> = requests.flat_map(DeviceRequest::models).collect();
        named.difference(&known).copied().collect()
    }

    pub(crate) fn file_order(&self) -> Order {
        Order { pods: (0..self.pods.len()).collect(), nodes: (0..self.machines.len()).collect() }
    }

    /// A run made as the paper's are: shuffled, then cut short or extended with random pods.
    pub(crate) fn shuffled(&self, seed: u64) -> Result<Order> {
        let mut random = fastrand::Rng::with_seed(seed);
        let Order { mut pods, mut nodes } = self.file_order();
        random.shuffle(&mut pods);
        random.shuffle(&mut nodes);
        let extra = std::iter::repeat_with(|| random.usize(..self.pods.len()));
        let mut left = Some(self.capacity() * FULL_RUN / 100);
        let arrivals = pods.into_iter().chain(extra).take_while(|&pod| {
            left = left.and_then(|left| left.checked_sub(self.pods[pod].demand));
            left.is_some()
        });
        let pods: Vec<_> = arrivals.take(MAX_ARRIVALS + 1).collect();
        ensure!(
            pods.len() <= MAX_ARRIVALS,
            "cannot shuffle: {MAX_ARRIVALS} of these pods do not ask for {FULL_RUN}% of the GPUs"
        );
        Ok(Order { pods, nodes })
    }

    /// Reads two lines for each run: its pods, and then its nodes.
    pub(crate) fn read_orders(&self, path: &Path) -> Result<Vec<Order>> {
        let (text, file) = (table::read_text(path)?, path.display());
        let lines: Vec<_> = text.lines().zip(1..).filter(|(l, _)| !l.trim().is_empty()).collect();
        ensure!(
            !lines.is_empty() && lines.len() % 2 == 0,
            "{file} must have two lines for each run, pods and then nodes, but has {}",
            lines.len()
        );
        let order = |pair: &[(&str, usize)]| {
            let place = |at: usize| format!("{file}, line {}", pair[at].1);
            Ok(Order {
                pods: rows(pair[0].0, "pod", self.pods.len()).with_context(|| place(0))?,
                nodes: self.node_order(pair[1].0).with_context(|| place(1))?,
            })
        };
        lines.chunks(2).map(order).collect()
    }

    fn node_order(&self, line: &str) -> Result<Vec<usize>> {
        let count = self.machines.len();
        let nodes = rows(line, "node", count)?;
        let distinct = BTreeSet::from_iter(&nodes).len();
        ensure!(nodes.len() == count && distinct == count, "it must list all {count} nodes once");
        Ok(nodes)
    }
}

fn rows(line: &str, kind: &str, count: usize) -> Result<Vec<usize>> {
    let row = |word: &str| {
        let row = word.parse().ok().filter(|&row| row < count);
        row.with_context(|| format!("{word:?} is not a {kind} row from 0 to {}", count - 1))
    };
    line.split([' ', '\t', ',']).filter(|word| !word.is_empty()).map(row).collect()
}
