//! One operation of each kind of work. Each has a seed of its own, so a stale or another client's result is wrong.

use simgpu::{Buffer, Client, JobSpec, Launch, Module, Op, Options, Session};

use crate::kernels::{BLOCK, Kernel, PTX, noise};
use crate::scenario::{Group, Work};

pub const WRONG_RESULT: &str = "wrong result";
pub const TIMEOUT: &str = "timeout";
/// A copy's data changes this often between operations.
const STAMP_WORDS: usize = 1024;

pub struct Failure {
    pub kind: String,
    pub message: String,
}

impl From<simgpu::Error> for Failure {
    fn from(error: simgpu::Error) -> Self {
        Self { kind: error.cuda_name, message: error.message }
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// What a client keeps between operations.
pub enum Worker {
    Resident(Resident),
    Visitor,
    Submitter(Client),
}

impl Worker {
    /// Kernels are compiled here, except where that is the work.
    pub fn new(group: &Group, options: &dyn Fn() -> simgpu::Result<Options>, seed: u32) -> Result<Self> {
        let mut worker = match group.work {
            Work::Session | Work::Compile => return Ok(Self::Visitor),
            Work::Job => return Ok(Self::Submitter(Client::connect(options()?).wait()?)),
            Work::Copy | Work::Idle => return Ok(Self::Resident(Resident::new(group, options()?, None, seed)?)),
            Work::Launch | Work::Kernels => Resident::new(group, options()?, Some(PTX), seed)?,
        };
        let kernels = if group.work == Work::Kernels { &Kernel::ALL[..] } else { &[Kernel::Advance] };
        kernels.iter().try_for_each(|&kernel| worker.launch(kernel, seed, 1))?;
        Ok(Self::Resident(worker))
    }

    pub fn operate(&mut self, group: &Group, options: &dyn Fn() -> simgpu::Result<Options>, seed: u32) -> Result<()> {
        match (self, group.work) {
            (Self::Resident(resident), Work::Copy) => resident.copy(seed),
            (Self::Resident(resident), Work::Idle) => verify(&resident.input.to_vec().wait()?, &resident.values),
            (Self::Resident(resident), Work::Kernels) => {
                resident.launch(Kernel::ALL[seed as usize % Kernel::ALL.len()], seed, group.rounds)
            }
            (Self::Resident(resident), _) => resident.launch(Kernel::Advance, seed, group.rounds),
            (Self::Visitor, work) => {
                // No cache has seen this text.
                let ptx = if work == Work::Compile { &format!("// {seed}\n{PTX}") } else { PTX };
                Resident::new(group, options()?, Some(ptx), seed)?.launch(Kernel::Advance, seed, group.rounds)
            }
            (Self::Submitter(client), _) => job(client, group, seed),
        }
    }
}

/// A session with its data on the device.
pub struct Resident {
    values: Vec<u32>,
    input: Buffer<u32>,
    /// With the buffer that its kernels write.
    module: Option<(Module, Buffer<u32>)>,
    returned: Vec<u32>,
}

impl Resident {
    fn new(group: &Group, options: Options, ptx: Option<&str>, seed: u32) -> Result<Self> {
        let options = options.label(format!("loadtest {}", group.name)).on_queue(drop);
        let options = group.pool.iter().fold(options, Options::pool);
        let device = Session::open(group.device.iter().try_fold(options, |options, card| options.devices(card))?);
        let device = device.wait()?.device(0)?;
        let values = noise(seed, group.words());
        let load = |ptx| simgpu::Result::Ok((device.load_module(ptx).wait()?, device.alloc(values.len()).wait()?));
        let module = ptx.map(load).transpose()?;
        Ok(Self { input: device.upload(&values).wait()?, returned: vec![0; values.len()], values, module })
    }

    fn launch(&mut self, kernel: Kernel, seed: u32, rounds: u32) -> Result<()> {
        let (module, output) = self.module.as_ref().expect("whoever launches has the module");
        let stream = output.device().default_stream();
        if kernel == Kernel::Tally {
            stream.memset(output, 0).wait()?;
        }
        let launch = shape(&self.values);
        stream.launch(&module.kernel(kernel.name())?, launch, &[&self.input, output, &seed, &rounds]).wait()?;
        let expected = kernel.expected(&self.values, seed, rounds);
        let returned = &mut self.returned[..expected.len()];
        stream.read(output, 0, returned).wait()?;
        verify(returned, &expected)
    }

    fn copy(&mut self, seed: u32) -> Result<()> {
        self.values.iter_mut().step_by(STAMP_WORDS).for_each(|word| *word = word.wrapping_add(seed | 1));
        let stream = self.input.device().default_stream();
        stream.write(&self.input, 0, &self.values).wait()?;
        stream.read(&self.input, 0, &mut self.returned).wait()?;
        verify(&self.returned, &self.values)
    }
}

fn shape(values: &[u32]) -> Launch {
    Launch::new((values.len() / BLOCK) as u32, BLOCK as u32)
}

fn job(client: &Client, group: &Group, seed: u32) -> Result<()> {
    let spec = JobSpec::new(PTX).label("loadtest");
    let mut spec = group.device.iter().fold(group.pool.iter().fold(spec, JobSpec::pool), JobSpec::card);
    let values = noise(seed, group.words());
    let (input, output) = (spec.input("in", &values), spec.output::<u32>("out", values.len()));
    spec.launch(Kernel::Advance.name(), shape(&values), &[&input, &output, &seed, &group.rounds]);

    let id = client.submit_job(&spec).wait()?.id;
    let returned = client.wait_for_job(&id).wait().and_then(|_| client.job_output(&id, &output).wait());
    // The server is left as it was found, even by a job that failed.
    let deleted = client.delete_job(&id).wait();
    verify(&returned?, &Kernel::Advance.expected(&values, seed, group.rounds))?;
    Ok(deleted?)
}

fn verify(returned: &[u32], expected: &[u32]) -> Result<()> {
    if returned == expected {
        return Ok(());
    }
    let message = match returned.iter().zip(expected).position(|(returned, expected)| returned != expected) {
        Some(place) => format!("word {place} is {:#x}, and should be {:#x}", returned[place], expected[place]),
        None => format!("{} words came back, of {}", returned.len(), expected.len()),
    };
    Err(Failure { kind: WRONG_RESULT.to_owned(), message })
}
