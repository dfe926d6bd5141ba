/// Short ways for the usual calls, on dense NumPy arrays. A small model runs in less time than Python takes
/// to check its arguments.
#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "bindings/python/objects.hpp"
#include "runtime/handle/handle.hpp"

namespace plait::python {
namespace {

/// A name, the number of a DataType of whole bytes, and its NumPy dtype.
using PlainPort = std::tuple<nb::str, int, nb::object>;

/// A dense array's memory, which stays where it is while this lives.
class BufferView {
 public:
  BufferView() = default;
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() {
    if (is_open_) {
      PyBuffer_Release(&buffer_);
    }
  }

  /// False if the array is not row-major and aligned, or has too many axes.
  bool Open(nb::handle array) {
    is_open_ = PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_C_CONTIGUOUS) == 0;
    if (!is_open_) {
      PyErr_Clear();
      return false;
    }
    return std::cmp_less_equal(buffer_.ndim, kMaxRank) &&
           reinterpret_cast<uintptr_t>(buffer_.buf) % buffer_.itemsize == 0;
  }

  void* Data() const { return buffer_.buf; }
  TensorView As(DataType type) const {
    Shape shape;
    std::for_each_n(buffer_.shape, buffer_.ndim, [&](Py_ssize_t size) { shape.Append(size); });
    return {{}, type, shape, buffer_.buf, static_cast<size_t>(buffer_.len)};
  }

 private:
  Py_buffer buffer_{};
  bool is_open_ = false;
};

/// Buffers that take one shape each. Another fails the run before it has changed the handle's state.
class ExactBuffers final : public IRunTensors {
 public:
  ExactBuffers(std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
               std::span<const Shape> shapes)
      : buffers_(inputs, outputs), outputs_(outputs), shapes_(shapes) {}

  void Match(RunArguments& arguments, std::span<const std::byte> working) override {
    buffers_.Match(arguments, working);
  }
  Amounts Expect(const Segment& last, RunArguments& arguments) override {
    buffers_.Expect(last, arguments);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].shape != shapes_[i]) {
        Fail(ErrorCode::kInvalidArgument, "output {} is {}, but its array is {}", Quote(outputs_[i].name),
             ToString(outputs_[i].shape), ToString(shapes_[i]));
      }
    }
    return {};
  }

 private:
  CallersBuffers buffers_;
  std::span<const OutputBuffer> outputs_;
  std::span<const Shape> shapes_;
};

/// A run on arrays that are given once. They go by name, so state that is bound later cannot shift them.
class BoundRun {
 public:
  /// The position of a port among all the network's inputs or outputs, and an array of its type.
  using Arrays = std::vector<std::pair<size_t, nb::object>>;

  BoundRun(const Handle& handle, const Arrays& inputs, const Arrays& outputs)
      : handle_(handle), arrays_(inputs.size() + outputs.size()) {
    auto next = arrays_.begin();
    const auto open = [&](const TensorInfo& port, nb::handle array) {
      if (!next->Open(array)) {
        Fail(ErrorCode::kInvalidArgument, "the array for {} has too many axes", Quote(port.name));
      }
      TensorView view = next++->As(port.type.element);
      view.name = port.name;
      return view;
    };
    for (const auto& [position, array] : inputs) {
      inputs_.push_back(open(handle.Info().inputs.at(position), array));
    }
    for (const auto& [position, array] : outputs) {
      const TensorView view = open(handle.Info().outputs.at(position), array);
      outputs_.push_back({view.name, view.type, const_cast<void*>(view.data), view.byte_size, view.shape});
      shapes_.push_back(view.shape);
    }
  }
  BoundRun(const BoundRun&) = delete;
  BoundRun& operator=(const BoundRun&) = delete;

  void Run() {
    auto& handle = static_cast<WorkingMemHandle&>(*handle_);
    const GilRelease release;
    const RunOptions options;
    Claim claim(*handle.Network().environment->memory, options);
    ExactBuffers tensors(inputs_, outputs_, shapes_);
    handle.Run(tensors, claim);
  }

 private:
  const Handle& handle_;
  std::vector<BufferView> arrays_;
  std::vector<TensorView> inputs_;
  std::vector<OutputBuffer> outputs_;
  std::vector<Shape> shapes_;  ///< Of the outputs' arrays.
};

class PlainPorts {
 public:
  PlainPorts(std::vector<PlainPort> inputs, std::vector<PlainPort> outputs)
      : inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        array_type_(nb::module_::import_("numpy").attr("ndarray")) {}

  /// None, with nothing run, unless the inputs are just what the ports take. The long way then says what is
  /// wrong.
  nb::object Run(const Handle& handle, nb::handle inputs) const {
    if (PyDict_CheckExact(inputs.ptr()) == 0 || PyDict_Size(inputs.ptr()) != std::ssize(inputs_)) {
      return nb::none();
    }
    std::vector<BufferView> buffers(inputs_.size());
    std::vector<TensorView> views(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto& [name, type, dtype] = inputs_[i];
      const nb::handle array = PyDict_GetItem(inputs.ptr(), name.ptr());
      if (!array.is_valid() || !array.type().is(array_type_) ||
          !nb::getattr(array, dtype_name_).equal(dtype) || !buffers[i].Open(array)) {
        return nb::none();
      }
      views[i] = buffers[i].As(DataTypeFrom(type));
    }
    std::vector<Tensor> results = RunWithoutGil([&] { return handle.GetRuntime()->Execute(*handle, views); });
    nb::dict outputs;
    // If another thread has bound state meanwhile, the caller drops these.
    for (size_t i = 0; i < outputs_.size() && i < results.size(); ++i) {
      const auto& [name, type, dtype] = outputs_[i];
      if (results[i].Type() == DataTypeFrom(type)) {
        outputs[name] = ArrayOf(std::move(results[i]), dtype);
      }
    }
    return outputs;
  }

 private:
  /// A small result is copied, which is quicker than making an owner for it.
  nb::object ArrayOf(Tensor tensor, const nb::object& dtype) const {
    constexpr size_t kMostCopiedBytes = 4096;
    if (tensor.Bytes() > kMostCopiedBytes) {
      const nb::tuple raw = ToPython(std::move(tensor));
      return Call(array_type_, nb::object(raw[1]), dtype, nb::object(raw[2]));
    }
    nb::object array = Call(array_type_, ToPython(tensor.GetShape()), dtype);
    if (BufferView buffer; tensor.Bytes() > 0) {
      if (!buffer.Open(array)) {
        throw std::bad_alloc();
      }
      std::memcpy(buffer.Data(), tensor.Data(), tensor.Bytes());
    }
    return array;
  }

  std::vector<PlainPort> inputs_;
  std::vector<PlainPort> outputs_;
  nb::object array_type_;
  nb::str dtype_name_ = nb::steal<nb::str>(PyUnicode_InternFromString("dtype"));
};

}  // namespace

void BindPlainRun(nb::module_& module) {
  nb::class_<PlainPorts>(module, "PlainPorts")
      .def(nb::init<std::vector<PlainPort>, std::vector<PlainPort>>())
      .def("run", &PlainPorts::Run, nb::arg(), nb::arg().none());
  nb::class_<BoundRun>(module, "BoundRun")
      .def(nb::init<const Handle&, const BoundRun::Arrays&, const BoundRun::Arrays&>(),
           nb::keep_alive<1, 2>())
      .def("run", &BoundRun::Run);
}

}  // namespace plait::python
