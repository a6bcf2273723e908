#pragma once

namespace depstat {

template <class Signature>
class FunctionRef;

/// A borrowed callable, as std::function_ref of C++26. A function that takes one is compiled once,
/// where a template would be compiled for every lambda.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)  // NOLINT(*-explicit-*): a view, like std::span
      : callable_(&callable), call_([](const void* erased, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(erased))(arguments...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace depstat
