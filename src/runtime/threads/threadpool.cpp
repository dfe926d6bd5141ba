/// Turns requests into jobs for a scheduler.
#include "runtime/threads/threadpool.hpp"

#include "runtime/allocations/chain.hpp"
#include "runtime/signature.hpp"
#include "runtime/threads/scheduler.hpp"
#include "runtime/threads/spin.hpp"

namespace plait {
namespace {

// About what a sleep and a wake cost.
constexpr std::chrono::microseconds kSpin(50);

class TensorWork final : public IWork {
 public:
  TensorWork(std::shared_ptr<Engine> engine, Request& request)
      : engine_(std::move(engine)), inputs_(std::move(request.inputs)), outputs_(request.outputs) {
    if (request.handle == nullptr) {
      entry_ = engine_->networks.Find(request.network);
    } else {
      booking_.emplace(engine_->Own(*request.handle));
      if (request.network != NetworkId() && request.network != request.handle->GetNetworkId()) {
        Refuse("the request's handle is not one of its network");
      }
    }
    names_.reserve(2 * inputs_.size());
    for (TensorView& input : inputs_) {
      input.name = names_.emplace_back(input.name);
      input.device = names_.emplace_back(input.device);
    }
  }

  void Run(const RunOptions& options, Answer& answer) override {
    Claim claim(*engine_->environment->memory, options);
    OwnedResults owned(inputs_, (booking_ ? booking_->Network() : *entry_->network).info);
    CallersBuffers buffers(inputs_, outputs_);
    IRunTensors& tensors = outputs_.empty() ? static_cast<IRunTensors&>(owned) : buffers;
    if (booking_) {
      booking_->Run(tensors, claim);
    } else {
      NetworkTable::Loan(engine_->networks, entry_)->Run(tensors, claim);
    }
    answer.outputs = owned.Take();
  }

 private:
  std::shared_ptr<Engine> engine_;
  std::shared_ptr<NetworkTable::Entry> entry_;
  std::optional<WorkingMemHandle::Booking> booking_;
  std::vector<std::string> names_;
  std::vector<TensorView> inputs_;
  std::span<OutputBuffer> outputs_;
};

class ChainWork final : public IWork {
 public:
  ChainWork(std::shared_ptr<Engine> engine, const Request& request)
      : engine_(std::move(engine)), chain_(*engine_, *request.chain, request.release_inputs) {}

  void Run(const RunOptions& options, Answer& answer) override { answer.allocations = chain_.Run(options); }

 private:
  std::shared_ptr<Engine> engine_;
  ChainRun chain_;
};

class Promise final : public IAsyncExecutionCallback {
 public:
  void Notify(Answer answer) override { promise.set_value(std::move(answer)); }

  std::promise<Answer> promise;
};

void Cancel(ScheduledJob& job) {
  job.stop.request_stop();
  if (const std::shared_ptr<Scheduler> scheduler = job.scheduler.lock()) {
    scheduler->Cancel(job);
  }
}

ScheduledJob& JobOf(const Token& token) {
  if (ScheduledJob::Of(token) == nullptr) {
    Refuse("the token stands for no request");
  }
  return *ScheduledJob::Of(token);
}

class Pool final : public Threadpool {
 public:
  Pool(std::shared_ptr<Engine> engine, const ThreadpoolOptions& options)
      : engine_(std::move(engine)), options_(options) {}

  Token Schedule(Request request, std::shared_ptr<IAsyncExecutionCallback> callback) override {
    return WithErrorCodes([&] {
      if (callback == nullptr) {
        Refuse("the callback is null");
      }
      if (request.priority < Priority::kHigh || request.priority > Priority::kLow) {
        Refuse("there is no priority {}", static_cast<int>(request.priority));
      }
      const std::shared_ptr<Scheduler>& scheduler = GetScheduler();
      auto job = std::make_shared<ScheduledJob>();
      job->scheduler = scheduler;
      job->priority = request.priority;
      job->lane_key = request.handle;
      job->options = request.options;
      job->options.stop = job->stop.get_token();
      job->work = MakeWork(request);
      job->callback = std::move(callback);
      if (request.options.stop.stop_possible()) {
        job->callers_stop.emplace(request.options.stop, [own = job.get()] { Cancel(*own); });
      }
      scheduler->Accept(job, request.after);
      return ScheduledJob::TokenOf(std::move(job));
    });
  }

  Scheduled Schedule(Request request) override {
    return WithErrorCodes([&] {
      const auto promise = std::make_shared<Promise>();
      Token token = Schedule(std::move(request), promise);
      // Only now, since a promise that ends unkept while it has a future allocates in its destructor.
      return Scheduled{std::move(token), Future(promise->promise.get_future())};
    });
  }

  void Drain() override {
    WithErrorCodes([&] { GetScheduler()->Drain(); });
  }
  void Shutdown() override {
    WithErrorCodes([&] { GetScheduler()->Shutdown(); });
  }

 private:
  /// One process's share in its scheduler.
  struct Owner {
    explicit Owner(const ThreadpoolOptions& options)
        : scheduler(std::make_shared<Scheduler>(options.threads != 0 ? options.threads : UsableCpus(),
                                                options.queue_capacity)) {}
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    ~Owner() {
      scheduler->Shutdown();
      scheduler->Abandon();
    }

    const std::shared_ptr<Scheduler> scheduler;
  };

  const std::shared_ptr<Scheduler>& GetScheduler() { return owner_.Get(options_).scheduler; }

  std::unique_ptr<IWork> MakeWork(Request& request) const {
    if (!request.chain) {
      if (request.release_inputs) {
        Refuse("release_inputs is for a chain, but the request has none");
      }
      return std::make_unique<TensorWork>(engine_, request);
    }
    if (request.network != NetworkId() || request.handle != nullptr || !request.inputs.empty() ||
        !request.outputs.empty()) {
      Refuse("a request with a chain has no network, handle, inputs or outputs of its own");
    }
    return std::make_unique<ChainWork>(engine_, request);
  }

  std::shared_ptr<Engine> engine_;
  ThreadpoolOptions options_;
  os::PerProcess<Owner> owner_;
};

}  // namespace

Answer Future::get() {
  SpinUntil(kSpin, [&] { return wait_for(Clock::duration::zero()) == std::future_status::ready; });
  return future::get();
}

void Token::Cancel() const {
  plait::Cancel(JobOf(*this));
}

bool Token::IsDone() const {
  ScheduledJob& job = JobOf(*this);
  const std::scoped_lock lock(job.mutex);
  return job.status.has_value();
}

ErrorCode Token::Wait() const {
  ScheduledJob& job = JobOf(*this);
  std::unique_lock lock(job.mutex);
  job.is_done.wait(lock, [&] { return job.status.has_value(); });
  return *job.status;
}

std::unique_ptr<Threadpool> CreateThreadpool(std::shared_ptr<Engine> engine,
                                             const ThreadpoolOptions& options) {
  return std::make_unique<Pool>(std::move(engine), options);
}

}  // namespace plait
