/// Thread pools. Their threads never touch Python, so nothing that waits for them can deadlock on the GIL,
/// and the interpreter's exit cannot end one. They leave each answer in a slot and its number in a mailbox,
/// which a thread of Python's empties.
#include <atomic>
#include <condition_variable>
#include <list>

#include <nanobind/stl/unique_ptr.h>

#include "bindings/python/objects.hpp"
#include "os/per_process.hpp"

namespace plait::python {
namespace {

/// The numbers of the requests that have been answered.
class Mailbox {
 public:
  using Letters = std::list<uint64_t>;

  Mailbox() { home_.Offer(this); }

  /// In a forked child no answer will come, and no lock that belongs to a request may be taken.
  bool IsInherited() const { return home_.Load() == nullptr; }

  void Post(Letters& letters) noexcept {
    const std::scoped_lock lock(mutex_);
    letters_.splice(letters_.end(), letters);
    has_news_.notify_one();
  }

  /// From now on Take() does not wait.
  void Close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    has_news_.notify_one();
  }

  std::vector<uint64_t> Take(Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    has_news_.wait_for(lock, timeout, [&] { return !letters_.empty() || is_closed_; });
    std::vector<uint64_t> numbers(letters_.begin(), letters_.end());
    letters_.clear();
    return numbers;
  }

 private:
  os::ProcessPointer home_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  Letters letters_;
  bool is_closed_ = false;
};

class Slot final : public IAsyncExecutionCallback {
 public:
  Slot(std::shared_ptr<Mailbox> mailbox, uint64_t number) : mailbox_(std::move(mailbox)), letter_{number} {}

  void Notify(Answer answer) override {
    {
      const std::scoped_lock lock(mutex_);
      answer_ = std::move(answer);
      is_full_ = true;
    }
    was_filled_.notify_all();
    mailbox_->Post(letter_);
  }

  /// Null until there is one.
  Answer* GetAnswer() { return is_full_ ? &answer_ : nullptr; }
  bool IsPending() const { return !is_full_ && !mailbox_->IsInherited(); }

  void Wait(Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    was_filled_.wait_for(lock, timeout, [&] { return is_full_.load(); });
  }

 private:
  std::shared_ptr<Mailbox> mailbox_;
  Mailbox::Letters letter_;  ///< Made beforehand, so that an answer cannot fail.
  std::mutex mutex_;
  std::condition_variable was_filled_;
  std::atomic<bool> is_full_ = false;
  Answer answer_;
};

/// An accepted request. It keeps what the request points to, and does not go before the answer has come.
class Ticket {
 public:
  Ticket(std::shared_ptr<IRuntime> runtime, std::shared_ptr<Slot> slot, nb::object borrowed)
      : runtime_(std::move(runtime)), slot_(std::move(slot)), borrowed_(std::move(borrowed)) {}
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  ~Ticket() {
    if (token_ && slot_->IsPending()) {
      const GilRelease release;
      token_->Cancel();
      token_->Wait();
    }
    if (Answer* answer = slot_->GetAnswer()) {
      for (const AllocationId id : answer->allocations) {
        const Allocation unwanted(runtime_, id);
      }
    }
  }

  void Schedule(Threadpool& pool, Request request) { token_ = pool.Schedule(std::move(request), slot_); }
  const Token& GetToken() const { return token_.value(); }

  void Cancel() const {
    if (slot_->IsPending()) {
      const GilRelease release;
      GetToken().Cancel();
    }
  }

  /// Returns whether it is done.
  bool Wait(double seconds) const {
    if (seconds > 0 && slot_->IsPending()) {
      const GilRelease release;
      // A child that is forked meanwhile must never destroy the slot: it would wait for this thread.
      std::shared_ptr(slot_)->Wait(DurationOf(seconds));
    }
    return !slot_->IsPending();
  }

  /// (status, message, start, end), or None while it is pending.
  nb::object Outcome() const {
    if (slot_->IsPending()) {
      return nb::none();
    }
    const Answer* answer = slot_->GetAnswer();
    if (answer == nullptr) {
      return nb::make_tuple(static_cast<int>(ErrorCode::kCancelled),
                            "the request was scheduled before a fork, and is answered in the parent only",
                            nb::none(), nb::none());
    }
    return nb::make_tuple(static_cast<int>(answer->status), Text(answer->message),
                          SecondsOf(answer->start.time_since_epoch()),
                          SecondsOf(answer->end.time_since_epoch()));
  }

  /// The tensors or the allocations of the answer, the same each time. One thread at a time may ask: making
  /// them may run the garbage collector, and so let go of the GIL.
  nb::object Results() {
    if (Answer* answer = slot_->GetAnswer(); answer != nullptr && !results_.is_valid()) {
      results_ = answer->allocations.empty() ? ToPython(std::move(answer->outputs))
                                             : Adopt(runtime_, std::exchange(answer->allocations, {}));
    }
    return results_.is_valid() ? results_ : nb::list();
  }

  /// Lets go of the inputs, the handle and the profile, if it has been answered.
  void GiveBack() {
    if (!slot_->IsPending()) {
      borrowed_.reset();
    }
  }

 private:
  std::shared_ptr<IRuntime> runtime_;
  std::shared_ptr<Slot> slot_;
  nb::object borrowed_;
  nb::object results_;
  std::optional<Token> token_;
};

/// Its priority, the requests that it waits for, and its options.
using Terms = std::tuple<int, std::vector<const Ticket*>, const CallOptions*>;

class Pool {
 public:
  Pool(const Runtime& runtime, size_t threads, size_t queue_capacity)
      : runtime_(runtime.shared), pool_(runtime_->CreateThreadpool({threads, queue_capacity})) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  ~Pool() {
    const GilRelease release;
    pool_.reset();
    runtime_.reset();
  }

  std::unique_ptr<Ticket> ScheduleRun(uint64_t number, nb::handle target, nb::handle inputs,
                                      nb::handle terms) {
    Request request{.inputs = ViewsOf(InPlace<std::vector<RawTensor>>(inputs))};
    if (nb::isinstance<Handle>(target)) {
      request.handle = &*nb::cast<const Handle&>(target);
    } else {
      request.network = nb::cast<const Network&>(target).id;
    }
    return Schedule(number, std::move(request), terms, nb::make_tuple(target, inputs, terms));
  }

  std::unique_ptr<Ticket> ScheduleChain(uint64_t number, nb::handle steps,
                                        const std::vector<RawStepOutput>& results, bool release_inputs,
                                        nb::handle terms) {
    return Schedule(number,
                    {.chain = ChainOf(InPlace<RawSteps>(steps), results), .release_inputs = release_inputs},
                    terms, nb::make_tuple(steps, terms));
  }

  std::vector<uint64_t> TakeAnswered(double seconds) const {
    // As in Ticket::Wait().
    return std::shared_ptr(mailbox_)->Take(DurationOf(seconds));
  }

  void Shutdown() {
    pool_->Shutdown();
    mailbox_->Close();
  }

 private:
  /// No array is converted, so views of the result last as long as `object`.
  template <class Raw>
  static Raw InPlace(nb::handle object) {
    return nb::cast<Raw>(object, /*convert=*/false);
  }

  /// It keeps the GIL, since scheduling waits for nothing.
  std::unique_ptr<Ticket> Schedule(uint64_t number, Request request, nb::handle terms, nb::object borrowed) {
    const auto [priority, after, options] = nb::cast<Terms>(terms);
    request.priority = static_cast<Priority>(priority);
    for (const Ticket* earlier : after) {
      request.after.push_back(earlier->GetToken());
    }
    request.options = RunOptionsOf(options);
    auto ticket =
        std::make_unique<Ticket>(runtime_, std::make_shared<Slot>(mailbox_, number), std::move(borrowed));
    ticket->Schedule(*pool_, std::move(request));
    return ticket;
  }

  std::shared_ptr<IRuntime> runtime_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::unique_ptr<Threadpool> pool_;
};

}  // namespace

void BindRequests(nb::module_& module) {
  nb::class_<Ticket>(module, "Ticket")
      .def("cancel", &Ticket::Cancel)
      .def("wait", &Ticket::Wait)
      .def("outcome", &Ticket::Outcome)
      .def("results", &Ticket::Results)
      .def("give_back", &Ticket::GiveBack);
  nb::class_<Pool>(module, "Pool")
      .def(nb::init<const Runtime&, size_t, size_t>())
      .def("schedule_run", &Pool::ScheduleRun)
      .def("schedule_chain", &Pool::ScheduleChain)
      .def("take_answered", &Pool::TakeAnswered, WithoutGil())
      .def("shutdown", &Pool::Shutdown, WithoutGil());
}

}  // namespace plait::python
