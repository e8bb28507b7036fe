//! Moves bundles between machines. The receiver asks the sender for the files that it lacks, and the sender puts those
//! into the NATS object store.
//!
//! Invariant: no file leaves a machine unless a bundle there lists it, and none is taken in under another's hash.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use async_nats::jetstream::object_store::{self, ObjectStore};
use async_nats::{Message, Subscriber};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::block_in_place;

use super::bundle::{Bundle, BundleManifest, PackedBundle};
use super::connection::{NatsConnection, RETENTION, explain_creation_failure};
use super::ids::SenderId;
use crate::error::{Context, Error, Problem, Result, ensure, format_error};
use crate::store::{Hash, Store};

const FILES_PER_REQUEST: usize = 256;
const CONCURRENT_FILES: usize = 8;
const FETCH_ATTEMPTS: u32 = 4;
/// A transfer fails if no data arrives for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BUFFER_BYTES: usize = 1 << 20;

/// Each process has one of these, which both sends and receives.
pub(crate) struct BlobTransfer {
    connection: NatsConnection,
    bucket: ObjectStore,
    id: SenderId,
    store: Store,
    scratch: PathBuf,
    /// The bundles that this process offers are listed under their hashes.
    offered: Mutex<HashMap<Hash, Weak<PackedBundle>>>,
    /// An upload holds the lock for the first byte of its hash. A second upload of an object would remove the first
    /// from under its reader.
    upload_locks: [tokio::sync::Mutex<()>; 256],
}

impl BlobTransfer {
    /// Starts to answer other machines' requests for files, which are read from `store`.
    pub(crate) async fn open(connection: &NatsConnection, store: Store, scratch: PathBuf) -> Result<Arc<Self>> {
        let bucket = create_bucket(connection).await.map_err(explain_creation_failure)?;
        let id = SenderId::random()?;
        let requests = connection.subscribe(&files_topic(id)).await?;
        let transfer = Arc::new(Self {
            connection: connection.clone(),
            bucket,
            id,
            store,
            scratch,
            offered: Mutex::default(),
            upload_locks: std::array::from_fn(|_| tokio::sync::Mutex::default()),
        });
        tokio::spawn(serve_requests(Arc::downgrade(&transfer), requests));
        Ok(transfer)
    }

    /// Passes a small file through the server, since files travel on subjects of their own that an account may lack.
    pub(crate) async fn check(&self) -> Result<()> {
        let name = format!("{}/check", self.id);
        let round_trip = async {
            self.bucket.put(&*name, &mut &b"check"[..]).await?;
            self.bucket.get(&name).await?.read_to_end(&mut Vec::new()).await?;
            Ok::<_, Error>(())
        };
        let result = tokio::time::timeout(STALL_TIMEOUT, round_trip).await.context("the server does not answer");
        let bucket_name = self.connection.storage_name();
        let hint = format!("let this account publish to `$O.{bucket_name}.>`; `hone help fleet` lists the subjects");
        let problem = Problem::bad_input("files cannot pass through the NATS server", hint);
        Ok(result.flatten().map_err(|error| problem.because(error))?)
    }

    /// Offers a value and its files to other machines. If equal content is on offer already, that bundle is returned.
    pub(crate) fn pack(&self, value: &impl Serialize, files: HashSet<Hash>) -> Result<Arc<PackedBundle>> {
        let new_bundle = PackedBundle::new(self.id, value, files)?;
        let hash = new_bundle.bundle.hash;
        let mut offered = self.offered();
        offered.retain(|_, packed| packed.strong_count() > 0);
        let packed = offered.get(&hash).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(new_bundle));
        offered.insert(hash, Arc::downgrade(&packed));
        Ok(packed)
    }

    /// Returns the bundle's value, once all its files are in `destination`.
    pub(crate) async fn unpack<T: DeserializeOwned>(&self, bundle: Bundle, destination: &Store) -> Result<T> {
        // The manifest goes into a draft store, so that it is not kept.
        let folder = tempfile::tempdir_in(&self.scratch)?;
        let draft = destination.draft(folder.path().into());
        self.fetch(bundle, &[bundle.hash], &draft).await?;
        let BundleManifest { value, files } = draft.get(bundle.hash.into())?;
        for batch in files.chunks(FILES_PER_REQUEST) {
            self.fetch(bundle, batch, destination).await?;
        }
        Ok(value)
    }

    async fn fetch(&self, bundle: Bundle, hashes: &[Hash], destination: &Store) -> Result<()> {
        let mut result = Ok(());
        for _ in 0..FETCH_ATTEMPTS {
            let missing = Vec::from_iter(hashes.iter().copied().filter(|&hash| !destination.contains(hash)));
            if missing.is_empty() {
                return Ok(());
            }
            result = self.request_and_download(bundle, missing, destination).await;
        }
        result.context("files did not pass through NATS")
    }

    async fn request_and_download(&self, bundle: Bundle, hashes: Vec<Hash>, destination: &Store) -> Result<()> {
        let topic = files_topic(bundle.sender);
        let uploaded: Result<(), String> =
            self.connection.request_until_answered(&topic, &(bundle.hash, &hashes)).await;
        uploaded.map_err(|reason| format_error!(reason))?;
        let downloads = stream::iter(hashes).map(|hash| self.download(bundle.sender, hash, destination));
        downloads.buffer_unordered(CONCURRENT_FILES).try_collect().await
    }

    async fn download(&self, sender: SenderId, hash: Hash, destination: &Store) -> Result<()> {
        let object = self.bucket.get(object_name(sender, hash)).await?;
        let size = object.info.size;
        let temporary = tempfile::NamedTempFile::new_in(&self.scratch)?;
        let mut reader = object.take(size as u64);
        let mut buffer = vec![0; size.min(MAX_BUFFER_BYTES)];
        let mut file = tokio::fs::File::from_std(temporary.reopen()?);
        loop {
            let length = tokio::time::timeout(STALL_TIMEOUT, reader.read(&mut buffer)).await??;
            if length == 0 {
                break;
            }
            file.write_all(&buffer[..length]).await?;
        }
        file.flush().await?;
        block_in_place(|| destination.put_as(hash, temporary.as_file()))
    }

    async fn answer_request(self: Arc<Self>, request: Message) {
        let uploaded = self.upload_requested(&request.payload).await.map_err(|error| format!("{error:#}"));
        self.connection.reply(request, &uploaded).await;
    }

    /// The payload is a pair of a bundle's hash and the hashes that the receiver lacks.
    async fn upload_requested(&self, payload: &[u8]) -> Result<()> {
        let (bundle_hash, hashes): (Hash, Vec<Hash>) = serde_json::from_slice(payload)?;
        let packed = self.offered().get(&bundle_hash).and_then(Weak::upgrade);
        let packed = packed.context("they are no longer on offer")?;
        let uploads = stream::iter(hashes).map(|hash| self.upload(hash, &packed));
        uploads.buffer_unordered(CONCURRENT_FILES).try_collect().await
    }

    async fn upload(&self, hash: Hash, packed: &PackedBundle) -> Result<()> {
        let is_manifest = hash == packed.bundle.hash;
        ensure!(is_manifest || packed.files.contains(&hash), "{hash:?} is not in the bundle");
        let name = object_name(self.id, hash);
        let _upload_guard = self.upload_locks[usize::from(hash.as_bytes()[0])].lock().await;
        let is_uploaded = self.bucket.info(&name).await.is_ok();
        if is_uploaded {
            return Ok(());
        }
        if is_manifest {
            self.bucket.put(&*name, &mut &packed.manifest[..]).await?;
        } else {
            self.bucket.put(&*name, &mut tokio::fs::File::from_std(self.store.open(hash)?)).await?;
        }
        Ok(())
    }

    fn offered(&self) -> MutexGuard<'_, HashMap<Hash, Weak<PackedBundle>>> {
        self.offered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Creates the fleet's bucket in the object store, unless the server has it already.
pub(super) async fn create_bucket(connection: &NatsConnection) -> Result<ObjectStore> {
    let config = object_store::Config {
        bucket: connection.storage_name(),
        max_age: RETENTION,
        max_bytes: connection.max_bytes.unwrap_or_default(),
        ..object_store::Config::default()
    };
    Ok(connection.jetstream.create_object_store(config).await?)
}

async fn serve_requests(transfer: Weak<BlobTransfer>, mut requests: Subscriber) {
    while let Some(request) = requests.next().await {
        let Some(transfer) = transfer.upgrade() else { return };
        tokio::spawn(transfer.answer_request(request));
    }
}

fn files_topic(sender: SenderId) -> String {
    format!("files.{sender}")
}

fn object_name(sender: SenderId, hash: Hash) -> String {
    format!("{sender}/{hash}")
}
