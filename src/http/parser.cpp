#include "penstock/http/parser.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <cstring>

#include "head_rules.hpp"

namespace penstock::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;

constexpr Fault head_too_large{431, "The head is larger than 64 KiB or has more than 256 fields."};
constexpr std::size_t max_start_line = max_target_size + 1024;

std::string_view view(std::span<char> bytes) { return {bytes.data(), bytes.size()}; }

}  // namespace

/// Collects what Beast finds. Building its own containers would cost more than all the rest of a request.
class Parser::Grammar {
 public:
  virtual ~Grammar() = default;
  virtual void start(bool answers_head) = 0;
  virtual std::size_t put(std::span<char> bytes, error_code& error) = 0;
  [[nodiscard]] virtual bool done() const = 0;

  /// Copies text of the head, which the read buffer will not keep.
  std::string_view keep(std::string_view text) {
    if (kept + text.size() > storage.size()) grow(kept + text.size());
    char* const place = storage.data() + kept;
    kept += text.copy(place, text.size());
    return {place, text.size()};
  }

  Head* head = nullptr;
  std::vector<char> storage = std::vector<char>(512);
  std::size_t kept = 0;
  std::string rewritten_target;
  bool head_ended = false;
  char* decoded_begin = nullptr;
  char* decoded_end = nullptr;

 private:
  void grow(std::size_t needed) {
    std::vector<char> larger(needed * 2);
    std::memcpy(larger.data(), storage.data(), kept);
    const auto move = [&](std::string_view& text) {
      if (text.data() != nullptr) text = {larger.data() + (text.data() - storage.data()), text.size()};
    };
    for (auto* text : {&head->method, &head->target, &head->reason}) move(*text);
    for (Field& field : head->fields) {
      move(field.name);
      move(field.value);
    }
    storage.swap(larger);
  }
};

template <bool is_request>
class Parser::BeastGrammar final : public Grammar {
 public:
  void start(bool answers_head) override {
    message_.emplace(*this);
    message_->header_limit(max_head_size);
    message_->body_limit(boost::none);
    message_->skip(answers_head);
  }
  std::size_t put(std::span<char> bytes, error_code& error) override {
    return message_->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  }
  [[nodiscard]] bool done() const override { return message_->is_done(); }

 private:
  class Message final : public beast::http::basic_parser<is_request> {
   public:
    explicit Message(Grammar& found) : found_(found), head_(*found.head) {}

   private:
    using Text = beast::string_view;

    void on_request_impl(beast::http::verb, Text method, Text target, int version, error_code&) override {
      head_.method = found_.keep(method);
      head_.target = found_.keep(target);
      head_.http_1_0 = version == 10;
    }
    void on_response_impl(int status, Text reason, int version, error_code&) override {
      head_.status = status;
      head_.reason = found_.keep(reason);
      head_.http_1_0 = version == 10;
    }
    void on_field_impl(beast::http::field, Text name, Text value, error_code& error) override {
      if (found_.head_ended) return;  // A trailer.
      if (head_.fields.size() == max_fields) error = beast::http::error::header_limit;
      Field& field = head_.fields.emplace_back();
      field.name = found_.keep(name);
      field.value = found_.keep(value);
    }
    void on_header_impl(error_code&) override {
      found_.head_ended = true;
      if (const auto length = this->content_length()) head_.content_length = *length;
    }
    std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, error_code&) override {
      // The first chunk stays where it is, and later ones move up behind it.
      if (found_.decoded_end == nullptr)
        found_.decoded_begin = found_.decoded_end = const_cast<char*>(bytes.data());
      if (found_.decoded_end != bytes.data()) std::memmove(found_.decoded_end, bytes.data(), bytes.size());
      found_.decoded_end += bytes.size();
      return bytes.size();
    }
    void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
    std::size_t on_body_impl(Text bytes, error_code&) override { return bytes.size(); }
    void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
    void on_finish_impl(error_code&) override {}

    Grammar& found_;
    Head& head_;
  };

  std::optional<Message> message_;
};

Parser::Parser(Kind kind) : kind_(kind) {
  if (kind == Kind::request) {
    grammar_ = std::make_unique<BeastGrammar<true>>();
  } else {
    grammar_ = std::make_unique<BeastGrammar<false>>();
  }
  grammar_->head = &head_;
  start();
}

Parser::~Parser() = default;

void Parser::start(bool answers_head) {
  head_.fields.clear();
  head_ = {.fields = std::move(head_.fields)};
  head_size_ = 0;
  remaining_ = 0;
  answers_head_ = answers_head;
  has_head_ = done_ = false;
  fault_.reset();
  grammar_->kept = 0;
  grammar_->head_ended = false;
  grammar_->start(answers_head);
}

std::size_t Parser::parse_head(std::span<char> bytes) {
  error_code error;
  const std::size_t consumed = grammar_->put(bytes, error);
  head_size_ += consumed;
  const bool incomplete = error && error == beast::http::error::need_more;
  if (!error && head_size_ <= max_head_size) {
    finish_head();
  } else if (error == beast::http::error::bad_version) {
    return parse_odd_version(bytes);
  } else if (error && !incomplete && error != beast::http::error::header_limit) {
    fault_ = {400, "The head is not valid HTTP."};
  } else if (head_size_ == 0 && bytes.size() > max_start_line &&
             !view(bytes.first(max_start_line)).contains('\n')) {
    fault_ = check_target(view(bytes));
  } else if (!incomplete || head_size_ + bytes.size() - consumed > max_head_size) {
    fault_ = head_too_large;
  }
  return consumed;
}

/// Beast knows 1.0 and 1.1 only, and a later 1.x is to be read as 1.1.
std::size_t Parser::parse_odd_version(std::span<char> bytes) {
  constexpr std::size_t width = std::string_view("HTTP/1.1").size();
  const auto line = view(bytes).substr(0, view(bytes).find('\r'));
  const auto at = kind_ == Kind::request && line.size() > width ? line.size() - width : 0;
  const auto version = line.substr(at, width);
  const bool numbered = version.size() == width && version.starts_with("HTTP/") && version[6] == '.' &&
                        std::isdigit(static_cast<unsigned char>(version[5])) != 0 && version[7] >= '0' &&
                        version[7] <= '9';
  if (numbered && version[5] == '1' && version[7] > '1') {
    bytes[at + 7] = '1';
    start(answers_head_);
    return parse_head(bytes);
  }
  fault_ = {numbered && version[5] != '1' ? 505 : 400, "The versions supported are HTTP/1.0 and HTTP/1.1."};
  return 0;
}

void Parser::finish_head() {
  fault_ = kind_ == Kind::request ? complete_request(head_, grammar_->rewritten_target)
                                  : complete_response(head_, answers_head_);
  has_head_ = !fault_;
  done_ = has_head_ && head_.framing == Framing::none;
  if (head_.framing == Framing::length) remaining_ = *head_.content_length;
}

Parser::Decoded Parser::parse_body(std::span<char> bytes) {
  if (done_ || fault_) return {};
  if (head_.framing != Framing::chunked) {
    if (head_.framing == Framing::length) {
      bytes = bytes.first(std::min<std::uint64_t>(bytes.size(), remaining_));
      skip(bytes.size());
    }
    return {bytes.size(), view(bytes)};
  }

  grammar_->decoded_begin = grammar_->decoded_end = nullptr;
  std::size_t consumed = 0;
  error_code error;
  while (consumed < bytes.size() && !error && !done_) {
    consumed += grammar_->put(bytes.subspan(consumed), error);
    done_ = !error && grammar_->done();
  }
  // Beast itself bounds neither a chunk's line nor the trailers.
  if ((error && error != beast::http::error::need_more) ||
      (!done_ && bytes.size() - consumed > max_head_size)) {
    fault_ = {400, "The chunked body is malformed."};
  }
  return {consumed, {grammar_->decoded_begin, grammar_->decoded_end}};
}

void Parser::skip(std::uint64_t count) {
  remaining_ -= count;
  done_ = remaining_ == 0;
}

void Parser::end_of_input() { done_ = done_ || (has_head_ && head_.framing == Framing::until_close); }

std::string_view reason_phrase(int status) {
  const auto known = beast::http::int_to_status(static_cast<unsigned>(status));
  return known == beast::http::status::unknown ? std::string_view()
                                               : std::string_view(beast::http::obsolete_reason(known));
}

}  // namespace penstock::http
