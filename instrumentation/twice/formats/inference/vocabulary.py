"""The words that fields and routes are named with: in lower case, singular, without accents."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What is paid, shipped or booked once. The first of these that a write has is its subject.
ONE_OFF = tuple(
    """
    return rma claim invoice inv bill order ord po booking reservation pnr charge intent payment
    expense dispute chargeback purchase sale shipment ticket case incident issue quote receipt
    appointment application payslip timesheet trip ride rental parcel delivery tracking cart
    confirmation locator encounter checkout voucher
    transaction txn tx refund payout transfer reimbursement settlement
    rechnung bestellung bestell auftrag buchung beleg zahlung vorgang retoure sendung
    facture commande paiement dossier factura pedido reserva pago fatura pagamento boleto
    fattura ordine prenotazione factuur bestelling boeking betaling faktura zamowienie siparis
    zakaz заказ счет 订单 訂單 发票 注文 請求書 予約 주문
    """.split()  # noqa: SIM905
)
# Who or what is dealt with again and again, so that a second write for it is no surprise.
STANDING = _words("""
    customer cust client user member employee staff worker driver courier vendor supplier merchant
    seller buyer payee payer recipient beneficiary partner affiliate creator contractor tenant
    landlord guest patient student donor owner author assignee agent contact lead player person
    org organization organisation company team workspace project store shop warehouse location
    account acct wallet ledger destination source method channel chat room queue topic hook device
    sensor meter product sku item variant price plan subscription sub membership contract lease
    loan policy mandate campaign template list group repo repository calendar property unit
    line to from
    kunde kunden lieferant mitarbeiter empfanger vertrag abo artikel fournisseur abonnement
    cliente proveedor fornecedor usuario klant leverancier 客户 用户 顧客
""")
# Those of them that are no party.
GOODS = _words("product sku item")
# What is billed again and again. An unknown id beside one of these is taken for a party's.
RECURRING = _words("subscription sub membership lease mandate abo abonnement")
IDENTIFIER = _words("""
    id identifier uuid guid ref reference referenz referencia riferimento kenmerk no nr num number
    nummer numero code codigo key pk 号 番号 编号 번호 номер
""")
# What a party may be paid for. Two of them are two pieces of work, where two users are not.
PAID_FOR = GOODS | RECURRING | _words("policy contract loan campaign project vertrag")
# An id with one of these names the run that made the write, as often as what the write is about.
OF_THE_RUN = _words("""
    thread session conversation message msg event job task batch external operation op entry record
    end instruction
""")
FRESH = _words("""
    idempotency idempotence idempotent dedupe dedup deduplication nonce trace traceparent span
    correlation attempt retry try pid hostname latency elapsed jsonrpc
""")
# In a graph's input: an id with one of these names one event, however often it is delivered.
HAPPENING = _words("event message msg webhook notification update idempotency dedupe deduplication")
# A field with one of these changes with each delivery. So does a time or a count with the next.
OF_A_TRY = _words("attempt retry redelivered redelivery trace traceparent signature")
HANDED_OVER = _words("received receive receipt delivered delivery dequeue dequeued ingested")
FRESH_WITH_ID = _words("request req call run execution invocation checkpoint mutation")
FREE_TEXT = _words("""
    text message msg body content html markdown description desc note memo comment reason summary
    subject title headline explanation rationale justification remark narrative narration detail
    prompt answer reply response question query caption block attachment purpose label descriptor
    grund begrundung beschreibung bemerkung kommentar notiz nachricht betreff verwendungszweck motif
    libelle commentaire motivo descripcion descricao concepto nota mensaje mensagem causale
    descrizione omschrijving reden 备注 理由
""")
SECRET = _words("""
    password passwd pwd pw pass passphrase passcode secret token jwt bearer auth authorization
    credential cookie signature sig hmac apikey cvv cvc csc pin otp totp verification passwort
    kennwort contrasena senha
""")
SECRET_WITH_KEY = _words("api access private license licence signing encryption session")
PERSONAL = _words("""
    name firstname lastname surname fullname username nickname login handle email mail phone
    telephone tel mobile cell msisdn fax whatsapp address addr street city zip zipcode postcode
    postal lat latitude lon lng longitude ip birth birthday birthdate dob age gender ssn sin nino
    tin ein taxpayer national passport licence license plate mrn nhs iban bic swift bban routing
    sort bank card pan cc bcc holder expiry exp social diagnosis
    vorname nachname telefon adresse strasse plz konto geburtsdatum nom prenom compte nombre
    apellido correo telefono direccion cuenta dni nif cpf nome conta clabe naam rekening bsn
""")
# With no `id` in the name, a number under one of these is a bank's or a state's.
PERSONAL_WITH_NUMBER = _words("account acct tax vat insurance patient id document member policy")

# From the surest name for what a write pays to the least sure.
AMOUNT = (
    _words("""
        amount amt betrag montant importe monto importo bedrag belopp belob kwota tutar сумма
        金额 金額 금액
    """),
    _words("total gross sum summe gesamt brutto somme totale totaal valor money ttc 合計"),
    _words("""
        refund payout payment pay paid charge credit debit reimbursement compensation bonus salary
        wage premium deposit donation rent due cent minor dollar euro pence
    """),
    _words("price cost fee fare net subtotal tip preis prix precio preco prezzo prijs gebuhr"),
)
# An amount with one of these is about the payment, and is not what it moves.
BESIDE_THE_AMOUNT = _words("""
    tax vat discount shipping original previous old remaining limit max min threshold balance
    available rate percent pct count quantity qty page token item point day hour minute second
    weight row result score
""")
# Those of them that may be paid by themselves.
PART = _words("shipping rate")
CHANGE = _words("change delta")
FIGURE = _words("value val wert valeur valore waarde")
PRICE_OF_ONE = _words("unit price preis prix precio preco prezzo prijs each")
QUANTITY = _words("quantity qty menge anzahl quantite cantidad quantidade quantita aantal")
STOCK = QUANTITY | {"stock", "inventory"}
CURRENCY = _words("""
    currency ccy cur curr wahrung waehrung devise moneda divisa moeda valuta waluta валюта 币种 通貨
""")
MINOR = _words("cent minor pence penny pennie centime centavo centimo centesimi subunit paise kobo")
MAJOR = _words("major decimal dollar euro pound")
CURRENCY_WORDS = {"dollar": "USD", "euro": "EUR", "pence": "GBP", "paise": "INR", "yen": "JPY"}

# A time with one of these says what the write is for. Any other says when it was made.
APPOINTED = _words("""
    period month week year cycle due start end begin until slot scheduled schedule appointment
    checkin checkout arrival departure pickup effective billing when termin zeitraum
""")
STAMP = _words("created updated modified sent requested submitted generated processed now today")
CLOCK = _words("time timestamp ts at date datetime epoch zeit zeitstempel fecha expire") | STAMP

# A route that ends in one of these asks, or only tells a monitor.
ASKING = _words("""
    search query lookup find get fetch list read retrieve describe poll check validate verify
    estimate preview calculate count exist filter autocomplete suggest geocode classify translate
    embed embedding rerank score screen assess evaluate simulate analyze analyse eligibility
    availability suche recherche buscar
""")
# Alone, these ask for a price. After a verb, as in accept-quote, they do not.
PRICING = _words("quote quotation pricing")
# A route with one of these may move the amount that it is sent, whatever it ends in.
PAYING = _words("""
    pay payment payout refund transfer charge capture withdrawal credit reimbursement ledger
""")
# One that ends in one of these asks, if it sends nothing but ids.
ASKED_FOR = _words("status state result progress info detail history balance profile")
# Unless it has one of these.
DOING = _words("""
    create add insert set update upsert save send submit pay issue make place post apply book cancel
    delete remove subscribe in out and or
""")
TELLING = _words("notify notification alert remind reminder mail email sms message")
MONITORING = _words("""
    log logging metric telemetry analytic trace span heartbeat ping health healthcheck beacon
    stat statsd track serie
""")
MONITORED = MONITORING | _words("event ingest collect collector push batch bulk entry intake")
