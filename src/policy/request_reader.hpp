#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lookup.hpp"
#include "penstock/policy/policy.hpp"

namespace penstock::policy {

/// A part's value. None if it is absent or empty.
using Value = std::optional<std::string_view>;

/// Reads the parts of one request. Where a part is unclear, or the body is still to come, it stops the
/// assessment and gives no value. A value lasts until the next call.
class RequestReader {
 public:
  /// What the caller needs of a part.
  enum class Need { counter, value, presence };

  void start(const Request& request, std::size_t max_body, Assessment& out);

  /// Of a header, query parameter, cookie or body field.
  Value read(const Part& part, Need need);
  Value header(std::string_view name);
  Value query(std::string_view name, Need need = Need::value);
  /// What follows `scheme` in Authorization.
  Value credentials(std::string_view scheme);
  /// The method that a header or `_method` asks the backend to use in place of the real one.
  Value method_override();

  /// The first reason to stop stands.
  void reject(int status, std::string_view detail);
  [[nodiscard]] bool stopped() const { return out_->step != Step::admit; }

 private:
  struct BodyField {
    std::string_view name;
    Lookup lookup;
  };

  Value plain_header(std::string_view name);
  Value cookie(std::string_view name);
  Value body(std::string_view name, Need need);
  const Lookup& body_field(std::string_view name);
  void search_body(std::string_view name, Lookup& lookup);
  [[nodiscard]] std::string_view query_text() const;
  Value conclude(const Lookup& lookup, Need need);

  const Request* request_ = nullptr;
  Assessment* out_ = nullptr;
  std::size_t max_body_ = 0;
  Lookup lookup_;
  std::string text_;
  std::vector<BodyField> body_fields_;  ///< The first `body_fields_read_` are this request's.
  std::size_t body_fields_read_ = 0;
};

}  // namespace penstock::policy
