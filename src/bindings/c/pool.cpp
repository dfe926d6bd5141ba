/// Asynchronous runs.
#include "bindings/c/allocation.hpp"
#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "bindings/c/tensors.hpp"

using namespace plait;
using namespace plait::c;

struct plait_pool {
  std::unique_ptr<Threadpool> pool;
};

struct plait_token {
  Parcel parcel;
  const plait_answer* answer;    ///< In the parcel. It is written before the request is done.
  std::optional<Token> token{};  ///< Set before the caller gets it.
};

namespace {

/// Turns a request's answer into C's. It takes its memory when the request is scheduled, so that an exhausted
/// heap loses no answer, and hides no run that has advanced a state or made allocations.
class Reply final : public IAsyncExecutionCallback {
 public:
  explicit Reply(const plait_request& request)
      : request_(request),
        buffers_(request.output_count),
        outputs_(request.handle != nullptr && buffers_.empty()
                     ? parcel_.New<plait_tensor>(request.handle->outputs.size())
                     : nullptr) {}

  std::span<OutputBuffer> Buffers() { return buffers_; }
  std::unique_ptr<plait_token> NewToken() const {
    return std::make_unique<plait_token>(plait_token{parcel_, answer_});
  }

  void Notify(Answer answer) override {
    CopyShapes(buffers_, request_.outputs);
    MakeRoom(answer);
    parcel_->message = std::move(answer.message);
    parcel_->tensors = std::move(answer.outputs);
    parcel_->allocations = std::move(answer.allocations);
    FromTensors(parcel_->tensors, outputs_);
    const auto status = static_cast<plait_status>(answer.status);
    *answer_ = {.status = status,
                .message = parcel_->message.empty() ? plait_status_name(status) : parcel_->message.c_str(),
                .start_ns = ToNanoseconds(answer.start),
                .end_ns = ToNanoseconds(answer.end),
                .outputs = outputs_,
                .output_count = parcel_->tensors.size(),
                .allocations = AllocationsOf(parcel_),
                .allocation_count = parcel_->allocations.size()};
    if (request_.callback != nullptr) {
      request_.callback(request_.callback_context, parcel_.Share(answer_));
    }
  }

 private:
  /// How many outputs a borrowed handle has is known only now. Its run leaves nothing else behind.
  void MakeRoom(Answer& answer) noexcept {
    if (outputs_ != nullptr || answer.outputs.empty()) {
      return;
    }
    if (Guard(nullptr, [&] { outputs_ = parcel_.New<plait_tensor>(answer.outputs.size()); }) != PLAIT_OK) {
      answer.status = ErrorCode::kOutOfMemory;
      answer.outputs.clear();
    }
  }

  plait_request request_;
  Parcel parcel_;
  plait_answer* answer_ = parcel_.New<plait_answer>();
  std::vector<OutputBuffer> buffers_;
  plait_tensor* outputs_;
};

Request ToRequest(const plait_request& given, std::span<OutputBuffer> room) {
  CheckReserved(given.reserved, "plait_request");
  CheckRange(given.priority, PLAIT_PRIORITY_LOW, PLAIT_PRIORITY_HIGH, "priority");
  if (given.network.id == 0 && given.handle == nullptr && given.chain == nullptr) {
    RefuseArgument("request", "has no network, handle or chain");
  }
  if (given.network.id != 0 && given.handle != nullptr) {
    RefuseArgument("request", "has both a network and a handle");
  }
  const std::span<const plait_tensor> inputs = Array(given.inputs, given.input_count, "inputs");
  Request request{.network = NetworkId{given.network.id},
                  .handle = given.handle != nullptr ? &HandleOf(given.handle) : nullptr,
                  .inputs = std::vector<TensorView>(inputs.size()),
                  .outputs = ToBuffers({given.outputs, given.output_count}, room),
                  .priority = given.priority == PLAIT_PRIORITY_HIGH  ? Priority::kHigh
                              : given.priority == PLAIT_PRIORITY_LOW ? Priority::kLow
                                                                     : Priority::kMedium,
                  .options = ToRunOptions(given.options)};
  ToViews(inputs, request.inputs);
  if (given.chain != nullptr) {
    ChainCall call = ToChainCall(given.chain);
    request.chain.emplace(std::move(call.chain));
    request.release_inputs = call.release_inputs;
  }
  for (const plait_token* earlier : Array(given.after, given.after_count, "after")) {
    request.after.push_back(Required(earlier, "one of after").token.value());
  }
  return request;
}

Threadpool& PoolOf(const plait_pool* pool) {
  return *Required(pool, "pool").pool;
}

}  // namespace

plait_status plait_pool_create(plait_runtime* runtime, const plait_pool_options* options, plait_pool** pool,
                               const plait_error** error) {
  return Guard(error, [&] {
    plait_pool*& result = Out(pool, "pool");
    const plait_pool_options given = Versioned(options, "plait_pool_options");
    ThreadpoolOptions converted{.threads = given.threads == PLAIT_ALL_CPUS ? 0 : given.threads};
    if (given.queue_capacity != 0) {
      converted.queue_capacity = given.queue_capacity;
    }
    result = new plait_pool{RuntimeOf(runtime).CreateThreadpool(converted)};
  });
}

void plait_pool_destroy(plait_pool* pool) {
  if (pool != nullptr) {
    // The callbacks that it waits for may still call the pool, so they must end while it is whole.
    static_cast<void>(plait_pool_shutdown(pool, nullptr));
    delete pool;
  }
}

plait_status plait_pool_schedule(plait_pool* pool, const plait_request* request, plait_token** token,
                                 const plait_error** error) {
  // `token` is written last, since it may point at one of the tokens to wait for.
  plait_token* result = nullptr;
  const plait_status status = Guard(error, [&] {
    const plait_request given = Versioned(&Required(request, "request"), "plait_request");
    if (token == nullptr && given.callback == nullptr) {
      RefuseArgument("token", "is null and there is no callback, so nobody would get the answer");
    }
    Array(given.outputs, given.output_count, "outputs");
    const auto reply = std::make_shared<Reply>(given);
    std::unique_ptr<plait_token> created = token != nullptr ? reply->NewToken() : nullptr;
    Token accepted = PoolOf(pool).Schedule(ToRequest(given, reply->Buffers()), reply);
    if (created != nullptr) {
      created->token = std::move(accepted);
      result = created.release();
    }
  });
  if (token != nullptr) {
    *token = result;
  }
  return status;
}

plait_status plait_pool_drain(plait_pool* pool, const plait_error** error) {
  return Guard(error, [&] { PoolOf(pool).Drain(); });
}

plait_status plait_pool_shutdown(plait_pool* pool, const plait_error** error) {
  return Guard(error, [&] { PoolOf(pool).Shutdown(); });
}

plait_status plait_token_wait(const plait_token* token, const plait_answer** answer,
                              const plait_error** error) {
  if (answer != nullptr) {
    *answer = nullptr;
  }
  if (const plait_status status = Guard(error, [&] { Required(token, "token").token.value().Wait(); });
      status != PLAIT_OK) {
    return status;
  }
  if (token->answer->status != PLAIT_OK) {
    return Report(token->answer->status, token->answer->message, error);
  }
  if (answer != nullptr) {
    *answer = token->parcel.Share(token->answer);
  }
  return PLAIT_OK;
}

plait_status plait_token_is_done(const plait_token* token, plait_bool* is_done, const plait_error** error) {
  return Guard(error, [&] {
    plait_bool& result = Out(is_done, "is_done");
    result = Required(token, "token").token.value().IsDone();
  });
}

plait_status plait_token_cancel(plait_token* token, const plait_error** error) {
  return Guard(error, [&] { Required(token, "token").token.value().Cancel(); });
}

void plait_token_destroy(plait_token* token) {
  delete token;
}
